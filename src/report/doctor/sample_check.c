#include "report/doctor/sample_check.h"

#include <stdio.h>

#include "formats/mapping_name.h"

/* Of a process's samples. Every JIT has some stub that it does not describe. */
static const double least_share = 0.02, least_stack_share = 0.2;

struct symptom {
    u64 count;
    u64 address;
    const char *name; /* of the first sample's function or file */
};

struct sample_checker {
    struct input *input;
    struct map samples_by_pid, symptom_positions; /* the latter by (pid, fault) */
    VEC(struct symptom) symptoms;
    const struct perf_sample *sample;
};

static struct error *count(struct sample_checker *checker, enum fault fault, const char *name)
{
    const struct map_entry *entry;
    TRY_ALLOC(entry = map_get(&checker->symptom_positions, checker->sample->origin.pid, fault));
    size_t position = (size_t)(entry - checker->symptom_positions.entries.items);
    if (position == checker->symptoms.count)
        TRY(vec_push(&checker->symptoms, (struct symptom){0, checker->sample->ip, name}));
    checker->symptoms.items[position].count++;
    return NULL;
}

static struct error *check_gap(struct sample_checker *checker, const struct resolution *found)
{
    const struct module *module = found->place.module;
    const char *memory = found->mapping ? found->mapping->path : module->path;
    if (module->gap == GAP_JIT_SILENT || module->gap == GAP_JIT_UNDESCRIBED)
        return count(checker, module->gap == GAP_JIT_SILENT ? FAULT_NO_JIT_FILE : FAULT_UNDESCRIBED,
                     memory);
    if (module->gap == GAP_FILE_MISSING || module->gap == GAP_FILE_CHANGED ||
        module->gap == GAP_FILE_UNVERIFIED)
        return count(checker, FAULT_BINARY_MISSING, module->path);
    return NULL;
}

static bool differs_at(const struct sample_checker *checker, const struct space *space, u64 moment,
                       const char *name)
{
    struct jit_match match =
        jit_index_find(space->jit, checker->sample->ip, moment, &(struct validity){0});
    return match.span && !same_text(match.span->function->name, name);
}

static struct error *check_mapped(struct sample_checker *checker, struct space *space,
                                  const struct resolution *found)
{
    const char *name = found->jit.span->function->name;
    const jit_source_vec *sources;
    TRY(jit_sources_of(&checker->input->machine->jit_sources, space->pid, &sources));
    if (jit_sources_have(sources, false))
        TRY(count(checker, FAULT_DUMP_AND_MAP, name));
    if (found->mapping && (starts_with(found->mapping->path, "/memfd:") ||
                           !mapping_is_anonymous(found->mapping->path)))
        TRY(count(checker, FAULT_MEMFD_AND_MAP, name));
    if (found->jit.is_ambiguous ||
        (space->jit &&
         (differs_at(checker, space, 0, name) || differs_at(checker, space, UINT64_MAX - 1, name))))
        TRY(count(checker, FAULT_MAP_REUSED_ADDRESS, name));
    return NULL;
}

static struct error *check_dumped(struct sample_checker *checker, const struct resolution *found)
{
    const struct jit_span *span = found->jit.span;
    if (!span->source->has_usable_times)
        return NULL;
    if (found->jit.is_early)
        return count(checker, FAULT_RAN_BEFORE_RECORD, span->function->name);
    /* perf inject drops the mappings of private anonymous memory, and only those. */
    if (found->mapping && found->mapping->moment > span->earliest &&
        !same_text(found->mapping->path, ANONYMOUS_MAPPING_NAME))
        return count(checker, FAULT_REMAPPED, span->function->name);
    return NULL;
}

static struct error *check_frame_pointer(struct sample_checker *checker,
                                         const struct resolution *found)
{
    enum { PROLOGUE_DEPTH = 16 };
    const struct stack_walker *walker = &checker->input->walker;
    struct unwind_row row;
    TRY(module_unwind_row(found->place.module, found->place.address, &row));
    bool has_frame_without_it = row.is_known && row.cfa.kind == RULE_IN_REGISTER &&
                                row.cfa.source == UNWIND_SP && row.cfa.offset > PROLOGUE_DEPTH;
    bool has_caller = walker->frames.count > 1 &&
                      machine_place(walker->machine, walker->frames.items[1].place).module->kind !=
                          MODULE_UNKNOWN;
    if (has_frame_without_it || !has_caller)
        return count(checker, FAULT_NO_FRAME_POINTER, found->jit.span->function->name);
    return NULL;
}

static struct error *check_stack(struct sample_checker *checker, const struct resolution *found)
{
    const struct stack_walker *walker = &checker->input->walker;
    const char *name = found->jit.span->function->name;
    if (!(checker->sample->event->attr.sample_type &
          (PERF_SAMPLE_CALLCHAIN | PERF_SAMPLE_STACK_USER)))
        return count(checker, FAULT_NO_CALL_GRAPH, name);
    if (walker->end == STACK_NOT_UNWOUND)
        return check_frame_pointer(checker, found);
    if (walker->end == STACK_COPY_TOO_SHORT)
        return count(checker, FAULT_STACK_COPY, name);
    if (walker->end == STACK_PAGE_ABSENT)
        return count(checker, FAULT_STACK_PAGE, name);
    if (walker->end == STACK_NO_RULE && walker->first_guess)
        return count(checker, FAULT_NO_UNWIND, name);
    return NULL;
}

static struct error *check_sample(void *context, const struct perf_sample *sample, u64 moment)
{
    struct sample_checker *checker = context;
    struct machine *machine = checker->input->machine;
    if (sample->cpumode != PERF_RECORD_MISC_USER)
        return NULL;
    checker->sample = sample;
    struct space *space;
    struct resolution found;
    TRY(map_add(&checker->samples_by_pid, sample->origin.pid, 0, 1));
    TRY(machine_space(machine, sample->origin.pid, moment, &space));
    TRY(machine_resolve(machine, space, sample->ip, moment, &found));
    const struct jit_span *span = found.jit.span;
    if (!span)
        return check_gap(checker, &found);
    TRY(span->source->is_map ? check_mapped(checker, space, &found)
                             : check_dumped(checker, &found));
    if (!span->function->debug_record)
        TRY(count(checker, FAULT_NO_LINES, span->function->name));
    return check_stack(checker, &found);
}

static struct error *report_symptoms(const struct sample_checker *checker,
                                     struct findings *findings)
{
    vec_for_each (entry, &checker->symptom_positions.entries) {
        const struct symptom *symptom =
            &checker->symptoms.items[entry - checker->symptom_positions.entries.items];
        enum fault fault = (enum fault)entry->key2;
        u64 total = map_find(&checker->samples_by_pid, entry->key1, 0)->value;
        bool is_of_detail = fault >= FAULT_NO_LINES && fault <= FAULT_STACK_COPY;
        if (symptom->count < 2 ||
            symptom->count < (is_of_detail ? least_stack_share : least_share) * (double)total)
            continue;
        char subject[32];
        snprintf(subject, sizeof subject, "process %u", (u32)entry->key1);
        TRY(findings_add(findings, fault, fault == FAULT_NO_LINES || fault == FAULT_NO_CALL_GRAPH,
                         subject,
                         "%" PRIu64 " of %" PRIu64 " samples, the first at %#" PRIx64 " in %s",
                         symptom->count, total, symptom->address, symptom->name));
    }
    return NULL;
}

struct error *sample_check(struct input *input, struct findings *findings)
{
    struct sample_checker checker = {.input = input};
    struct sample_visitor visitor = {
        .wants_stacks = true, .sample = check_sample, .context = &checker};
    struct error *error = input_visit(input, &visitor);
    if (!error)
        error = report_symptoms(&checker, findings);
    u64 samples = 0, lost = processes_lost_count(&input->machine->processes);
    vec_for_each (entry, &checker.samples_by_pid.entries)
        samples += entry->value;
    if (!error && lost && lost >= least_share * (double)samples)
        error = findings_add(findings, FAULT_LOST_RECORDS, false, input->file->name,
                             "%" PRIu64 " records were lost", lost);
    map_free(&checker.samples_by_pid);
    map_free(&checker.symptom_positions);
    vec_free(&checker.symptoms);
    return error;
}
