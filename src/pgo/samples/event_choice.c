#include "pgo/samples/event_choice.h"

#include "base/output.h"
#include "formats/perf_stream.h"

static struct bytes bytes_of(const char *text)
{
    return (struct bytes){(const u8 *)text, strlen(text)};
}

static bool begins_with(struct bytes text, struct bytes start)
{
    return text.size >= start.size && memcmp(text.data, start.data, start.size) == 0;
}

static struct bytes without_core(struct bytes name)
{
    static const char *const cores[] = {"cpu/", "cpu_core/", "cpu_atom/", "cpu_lowpower/"};
    for (size_t i = 0; i < COUNT_OF(cores); i++)
        if (begins_with(name, bytes_of(cores[i])))
            return (struct bytes){name.data + strlen(cores[i]), name.size - strlen(cores[i])};
    return name;
}

bool event_is_named(struct bytes event, const char *wanted)
{
    struct bytes own = without_core(event), other = without_core(bytes_of(wanted));
    return begins_with(own, other) &&
           (own.size == other.size || own.data[other.size] == ':' || own.data[other.size] == '/');
}

static int merit_of(const struct perf_event *event)
{
    const struct perf_event_attr *attr = &event->attr;
    bool has_branches = (attr->sample_type & PERF_SAMPLE_BRANCH_STACK) &&
                        !(attr->branch_sample_type & PERF_SAMPLE_BRANCH_CALL_STACK);
    static const char *const best_first[] = {"miss",    "misp", "taken",  "TAKEN", "branch",
                                             "br_inst", "inst", "cycles", "clock"};
    enum { MISS_WORDS = 2 };
    size_t rank = 0;
    while (rank < COUNT_OF(best_first) && !strstr(event->name, best_first[rank]))
        rank++;
    return has_branches * (int)COUNT_OF(best_first) +
           (rank < MISS_WORDS ? 0 : (int)(COUNT_OF(best_first) - rank));
}

static struct error *note_sampled(void *has_samples, struct perf_stream *stream,
                                  const struct perf_record *record)
{
    (void)stream;
    if (record->type == PERF_RECORD_SAMPLE && record->event)
        ((u8 *)has_samples)[record->event->index] = true;
    return NULL;
}

static struct error *find_best(const struct perf_file *file, const char **name)
{
    AUTO_VEC u8_vec has_samples = {0};
    TRY(vec_extend_to(&has_samples, file->events.count));
    TRY(perf_stream_visit(file, 0, note_sampled, has_samples.items));
    const struct perf_event *best = NULL;
    vec_for_each (event, &file->events)
        if (has_samples.items[(*event)->index] && (!best || merit_of(*event) > merit_of(best)))
            best = *event;
    *name = (best ? best : file->events.items[0])->name;
    return NULL;
}

static bool is_dummy(const struct perf_event *event)
{
    return event->attr.type == PERF_TYPE_SOFTWARE && event->attr.config == PERF_COUNT_SW_DUMMY;
}

struct error *event_choose(const struct perf_file *file, const char *wanted, struct warnings *notes,
                           u8_vec *is_chosen)
{
    size_t candidate_count = 0, chosen_count = 0;
    vec_for_each (event, &file->events)
        candidate_count += !is_dummy(*event);
    const char *name = wanted;
    if (!wanted && candidate_count > 1)
        TRY(find_best(file, &name));
    AUTO_OUTPUT struct output others = {0};
    vec_for_each (event, &file->events) {
        bool is_it = !name || event_is_named(bytes_of((*event)->name), name);
        TRY(vec_push(is_chosen, is_it));
        chosen_count += is_it;
        if (!is_it && !is_dummy(*event))
            output_printf(&others, "%s%s", output_size(&others) ? ", " : "", (*event)->name);
    }
    const char *list;
    TRY_ALLOC(list = output_as_text(&others));
    if (wanted && !chosen_count)
        return error_remedy(error_new("%s has no event called %s", file->name, wanted),
                            "--event takes one of %s", list);
    if (!wanted && *list)
        warnings_add(notes, "chose the event %s; --event can choose %s", name, list);
    return NULL;
}
