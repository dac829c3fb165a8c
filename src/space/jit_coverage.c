#include "space/jit_coverage.h"

enum { STDIO_BLOCK = 4096 };

/* A buffered dump is written in whole blocks until it is closed, and a block seldom ends with a
 * record. What it lacks is newer than the record that was cut. */
static u64 whole_until(const struct jit_source *source)
{
    const struct jitdump *dump = source->dump;
    u64 cut = dump->skipped.cut_bytes, last = 0;
    bool ends_with_block =
        dump->header.producer == JITDUMP_BY_V8 && source->bytes.size % STDIO_BLOCK == 0;
    if (!source->has_usable_times || dump->header.producer == JITDUMP_BY_PERFLOOM ||
        (!cut && !ends_with_block))
        return UINT64_MAX;
    struct jitdump_reader reader;
    struct jitdump_record record = {0};
    if (!error_discard(jitdump_reader_start(dump->name, source->bytes, &reader)))
        while (jitdump_reader_next(&reader, &record) && record.kind != JITDUMP_RECORD_CUT)
            last = MAX(last, record.time);
    struct cursor prefix = cursor_over(source->bytes, 0);
    cursor_seek(&prefix, record.offset + sizeof(u64));
    u64 cut_time = record.kind == JITDUMP_RECORD_CUT ? cursor_u64(&prefix) : 0;
    return MAX(last, cut_time);
}

/* A JIT maps its dump as it creates it, so a second such mapping is a second creation. */
static void judge_dump(struct jit_source *source, const mapping_list *mappings, bool is_first)
{
    source->whole_until = whole_until(source);
    if (!source->has_usable_times || !source->dump->events.count)
        return;
    size_t creations = 0;
    vec_for_each (mapping, mappings) {
        if (!same_text((*mapping)->path, source->path) || (*mapping)->file_offset)
            continue;
        if (creations && (*mapping)->moment > source->dump->events.items[0].time)
            break;
        creations += !creations || (*mapping)->moment > source->created;
        source->created = (*mapping)->moment;
    }
    source->has_lost_earlier = is_first && creations > 1;
    /* libperfloom-jit can say that code was there before it was described. */
    if (source->dump->header.producer == JITDUMP_BY_PERFLOOM)
        source->created = MIN(source->created, source->dump->events.items[0].time);
}

void jit_coverage_judge(const jit_source_vec *sources, const mapping_list *mappings,
                        const struct runtime *runtime)
{
    vec_for_each (each, sources) {
        struct jit_source *source = *each, *earlier = NULL;
        for (struct jit_source **other = sources->items; other < each; other++)
            earlier = (*other)->is_map == source->is_map &&
                              (source->is_map || same_text((*other)->path, source->path))
                          ? *other
                          : earlier;
        source->whole_until = UINT64_MAX;
        if (source->dump)
            judge_dump(source, mappings, !earlier);
        if (!source->is_map)
            continue;
        if (source->growth.size >= sizeof(struct perf_map_growth))
            source->created = load_u64(source->growth.data);
        source->is_snapshot |= runtime && runtime->map_is_snapshot;
        if (earlier)
            earlier->whole_until = source->created;
    }
}
