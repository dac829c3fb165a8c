#include "report/export/coverage.h"

#include "code/elf_module.h"
#include "code/instruction.h"

struct covered_binary {
    struct input *input;
    struct module *module;
};

/* A function has a copy for each place where it is compiled or inlined. */
struct coverage_pass {
    struct source_coverage *coverage;
    struct input *input; /* being visited */
    VEC(struct covered_binary) binaries;
    struct map binary_by_module;   /* the same build in several recordings is one */
    struct map ran, taken, looped; /* by binary and address; the last from within the function */
    struct map entries;            /* of each copy of a function, by (copy, 0) */
    struct map lines, call_lines;  /* of each copy, by (copy, file and line) */
    struct map files;              /* by a path's address: 1 more than its file's id */
    struct map items;              /* indexes in the coverage, by (file and line, function or 0) */
    source_stack stack;
};

static void coverage_pass_free(struct coverage_pass *pass)
{
    struct map *maps[] = {&pass->binary_by_module, &pass->ran,     &pass->taken,
                          &pass->looped,           &pass->entries, &pass->lines,
                          &pass->call_lines,       &pass->files,   &pass->items};
    for (size_t i = 0; i < COUNT_OF(maps); i++)
        map_free(maps[i]);
    vec_free(&pass->binaries);
    vec_free(&pass->stack);
}

static struct error *binary_of(struct coverage_pass *pass, struct input *input,
                               struct module *module, u64 *binary)
{
    const struct build_id *id = &module->build_id;
    const struct map_entry *entry;
    TRY_ALLOC(entry = map_get(&pass->binary_by_module,
                              id->size ? hash_bytes(id->bytes, id->size)
                                       : hash_bytes(module->path, strlen(module->path)),
                              module->is_remnant));
    *binary = (u64)(entry - pass->binary_by_module.entries.items);
    return *binary < pass->binaries.count
               ? NULL
               : vec_push(&pass->binaries, (struct covered_binary){input, module});
}

static struct error *count_branch(void *context, const struct perf_sample *sample, u64 moment)
{
    (void)moment;
    struct coverage_pass *pass = context;
    const struct stack_walker *walker = &pass->input->walker;
    struct place to = machine_place(walker->machine, walker->frames.items[0].place);
    struct place from = machine_place(walker->machine, vec_last(&walker->frames)->place);
    if (from.module->kind != MODULE_FILE)
        return NULL;
    u64 binary;
    TRY(binary_of(pass, pass->input, from.module, &binary));
    TRY(map_add(&pass->taken, binary, from.address, sample->period));
    struct symbol symbol;
    struct instruction branch;
    TRY(module_symbol(from.module, from.address, &symbol));
    bool loops = from.module == to.module && symbol.start <= to.address &&
                 to.address <= from.address &&
                 instruction_decode(from.module->machine, module_code(from.module, from.address),
                                    from.address, &branch) &&
                 branch.kind != INSTRUCTION_CALL;
    return loops ? map_add(&pass->looped, binary, to.address, sample->period) : NULL;
}

static struct error *gather_counts(struct coverage_pass *pass, const struct profile *profile)
{
    vec_for_each (node, &profile->nodes) {
        u32 event = profile->roots.items[node->root].event;
        if (!node->self.period || node->site == PROFILE_NONE ||
            !same_text(profile->events.items[event].name, EXACT_INSTRUCTIONS_EVENT))
            continue;
        const struct profile_site *site = &profile->sites.items[node->site];
        u64 binary;
        if (site->place.module->kind != MODULE_FILE)
            continue;
        TRY(binary_of(pass, site->input, site->place.module, &binary));
        TRY(map_add(&pass->ran, binary, site->place.address, node->self.period));
    }
    size_t admitted = pass->binaries.count;
    vec_for_each (input, &profile->inputs) {
        pass->input = *input;
        TRY(input_visit(*input, &(struct sample_visitor){.wants_exact_branches = true,
                                                         .sample = count_branch,
                                                         .context = pass}));
    }
    pass->binaries.count = admitted;
    return NULL;
}

static u64 sum_at(const struct map *sums, u64 key1, u64 key2)
{
    const struct map_entry *entry = map_find(sums, key1, key2);
    return entry ? entry->value : 0;
}

/* `position` is a file's id in the upper half, and a line. */
static struct error *add_item(struct coverage_pass *pass, u64 position, struct covered item)
{
    struct source_coverage *coverage = pass->coverage;
    item.file = interner_text(&coverage->texts, (u32)(position >> 32));
    item.line = (u32)position;
    item.sequence = (u32)coverage->all.count;
    return vec_push(&coverage->all, item);
}

static struct error *add_to_item(struct coverage_pass *pass, u64 position, const char *function,
                                 u64 count)
{
    u32 name;
    if (function) {
        TRY(interner_add_text(&pass->coverage->texts, function, &name));
        function = interner_text(&pass->coverage->texts, name);
    }
    struct map_entry *known;
    TRY_ALLOC(known =
                  map_get(&pass->items, function ? position >> 32 : position, (uintptr_t)function));
    if (!known->value) {
        TRY(add_item(pass, position,
                     (struct covered){.kind = function ? COVERED_FUNCTION : COVERED_LINE,
                                      .function = function}));
        known->value = pass->coverage->all.count;
    }
    pass->coverage->all.items[known->value - 1].count += count;
    return NULL;
}

/* One file may be reached as "a/../b.h" and as "./b.h", and must be listed once. */
static struct error *position_of(struct coverage_pass *pass, const char *path, u32 line,
                                 u64 *position)
{
    struct map_entry *known;
    TRY_ALLOC(known = map_get(&pass->files, (uintptr_t)path, 0));
    if (!known->value) {
        u32 file;
        TRY(input_remap(pass->input, &path));
        AUTO_FREE char *plain = strstr(path, "./") ? realpath(path, NULL) : NULL;
        TRY(interner_add_text(&pass->coverage->texts, plain ? plain : path, &file));
        known->value = file + 1;
    }
    *position = (known->value - 1) << 32 | line;
    return NULL;
}

/* A copy was entered as often as the first of its instructions that ran was come to. A line ran as
 * often as its busiest instruction; one that has only inlined code, as often as that was entered.
 */
static struct error *cover_frame(struct coverage_pass *pass, const struct source_frame *frame,
                                 u64 copy, u64 position, u64 count, u64 arrivals)
{
    struct map_entry *entry;
    TRY_ALLOC(entry = map_get(&pass->entries, copy, 0));
    if (!entry->value && frame->function) {
        entry->value = arrivals;
        u64 start = position;
        if (frame->function_line)
            TRY(position_of(pass, frame->function_file ? frame->function_file : frame->file,
                            frame->function_line, &start));
        TRY(add_to_item(pass, start, frame->function, arrivals));
    }
    bool is_own = frame == pass->stack.items;
    TRY_ALLOC(entry = map_get(is_own ? &pass->lines : &pass->call_lines, copy, position));
    if (is_own || !entry->value)
        entry->value = MAX(entry->value, is_own ? count : arrivals);
    return NULL;
}

static struct error *cover_instruction(struct coverage_pass *pass, u64 index, u64 function,
                                       u64 address, bool is_conditional)
{
    const struct covered_binary *binary = &pass->binaries.items[index];
    u64 count = sum_at(&pass->ran, index, address), copy = hash_pair(index, function);
    u64 arrivals = count - MIN(count, sum_at(&pass->looped, index, address));
    TRY(module_frames(binary->module, address, &pass->stack));
    for (size_t depth = pass->stack.count; depth--;) {
        struct source_frame *frame = &pass->stack.items[depth];
        if (!frame->file || !frame->line)
            return NULL;
        u64 position;
        TRY(position_of(pass, frame->file, frame->line, &position));
        if (frame->function)
            copy = hash_pair(copy, hash_bytes(frame->function, strlen(frame->function)));
        TRY(cover_frame(pass, frame, copy, position, count, arrivals));
        copy = hash_pair(hash_pair(copy, position), frame->column);
        if (!depth && is_conditional)
            TRY(add_item(
                pass, position,
                (struct covered){.kind = COVERED_BRANCH,
                                 .count = count,
                                 .taken = MIN(count, sum_at(&pass->taken, index, address))}));
    }
    return NULL;
}

static struct error *cover_binary(struct coverage_pass *pass, u64 index, struct warnings *warnings)
{
    const struct covered_binary *binary = &pass->binaries.items[index];
    struct module *module = binary->module;
    if (!elf_module_file(module)) {
        warnings_add(warnings, "%s is left out, since it has changed or gone", module->path);
        return NULL;
    }
    pass->input = binary->input;
    AUTO_VEC debug_function_vec functions = {0};
    SCOPED(map_free) struct map seen = {0};
    bool with_system = binary->input->options->filter.modules.count;
    TRY(elf_module_functions(module, with_system, &functions));
    vec_for_each (function, &functions) {
        if (function->start == function->end || map_find(&seen, function->start, 0))
            continue;
        TRY_ALLOC(map_get(&seen, function->start, 0));
        struct instruction instruction;
        for (u64 at = function->start; at < function->end; at += MAX(instruction.length, 1)) {
            struct bytes code = module_code(module, at);
            if (!code.size)
                break;
            if (instruction_decode(module->machine, code, at, &instruction))
                TRY(cover_instruction(pass, index, (uintptr_t)function->declaration, at,
                                      instruction.kind == INSTRUCTION_CONDITIONAL));
        }
    }
    return NULL;
}

/* As for gcov, a function's first line counts even without code. lcov 2 insists on that. */
static struct error *cover_first_lines(struct coverage_pass *pass)
{
    SCOPED(map_free) struct map lacking = {0};
    vec_for_each (entry, &pass->items.entries) {
        const struct covered *item = &pass->coverage->all.items[entry->value - 1];
        u64 position = entry->key1 << 32 | item->line;
        if (item->kind == COVERED_FUNCTION && !map_find(&pass->items, position, 0))
            TRY(map_add(&lacking, position, 0, item->count));
    }
    vec_for_each (line, &lacking.entries)
        TRY(add_to_item(pass, line->key1, NULL, line->value));
    return NULL;
}

static int compare_covered(const void *a, const void *b)
{
    const struct covered *left = a, *right = b;
    if (left->file != right->file)
        return strcmp(left->file, right->file);
    if (left->kind != right->kind)
        return COMPARE(left->kind, right->kind);
    return left->line != right->line ? COMPARE(left->line, right->line)
                                     : COMPARE(left->sequence, right->sequence);
}

struct error *source_coverage_make(struct source_coverage *coverage, const struct profile *profile,
                                   struct warnings *warnings)
{
    vec_for_each (input, &profile->inputs)
        if (!(*input)->exact.machine)
            return error_remedy(error_new("%s has no exact counts, and samples cannot show that "
                                          "code never ran",
                                          (*input)->file->name),
                                "record with 'perfloom record --exact'");
    SCOPED(coverage_pass_free) struct coverage_pass pass = {.coverage = coverage};
    TRY(gather_counts(&pass, profile));
    for (u64 binary = 0; binary < pass.binaries.count; binary++)
        TRY(cover_binary(&pass, binary, warnings));
    vec_for_each (line, &pass.lines.entries)
        TRY(add_to_item(&pass, line->key2, NULL, line->value));
    vec_for_each (line, &pass.call_lines.entries)
        if (!sum_at(&pass.lines, line->key1, line->key2))
            TRY(add_to_item(&pass, line->key2, NULL, line->value));
    TRY(cover_first_lines(&pass));
    vec_sort(&coverage->all, compare_covered);
    return coverage->all.count
               ? NULL
               : error_remedy(error_new("no binary that ran has line information"),
                              "build with -g; name a binary of the system with --dsos");
}

void source_coverage_free(struct source_coverage *coverage)
{
    vec_free(&coverage->all);
    interner_free(&coverage->texts);
}
