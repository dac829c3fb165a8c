#include "space/exact_places.h"

#include <elf.h>

#include "code/instruction.h"

struct error *exact_places_load(struct exact_places *places)
{
    const struct perf_file *file = places->machine->file;
    TRY(exact_counts_load(&places->counts, file));
    vec_for_each (attachment, &file->attachments)
        if (attachment->kind == PERF_ATTACHMENT_TRACE_CODE)
            TRY(error_context(kept_code_parse(&places->code, attachment->content), "%s",
                              file->name));
    return NULL;
}

void exact_places_free(struct exact_places *places)
{
    exact_counts_free(&places->counts);
    kept_code_free(&places->code);
}

struct error *exact_places_locate(const struct exact_places *places, exact_point point, u32 *place)
{
    const struct exact_region *region = exact_region_of(&places->counts, point);
    struct space *space;
    TRY(machine_space(places->machine, region->pid, region->moment, &space));
    return machine_locate(places->machine, space, region->base + (u32)point, region->moment, place);
}

/* What ran, if that was kept, and else what the module has. */
static struct error *read_code(const struct exact_places *places, const struct exact_range *range,
                               u8 *code, bool *is_whole)
{
    const struct exact_region *region = exact_region_of(&places->counts, range->start);
    *is_whole = false;
    for (size_t done = 0, size; done < range->size; done += size) {
        struct kept_range kept = kept_code_find(&places->code, region->pid, region->moment,
                                                region->base + (u32)range->start + done);
        size = MIN(kept.size, range->size - done);
        if (!kept.data) {
            u32 id;
            TRY(exact_places_locate(places, range->start + done, &id));
            struct place place = machine_place(places->machine, id);
            struct bytes found = module_code(place.module, place.address);
            if (found.size < size)
                return NULL;
            kept.data = found.data;
        }
        memcpy(code + done, kept.data, size);
    }
    *is_whole = true;
    return NULL;
}

struct error *exact_places_spread(const struct exact_places *places,
                                  const struct exact_range *range, struct map *sums)
{
    u8 code[UINT8_MAX], offsets[UINT8_MAX];
    bool is_whole;
    TRY(read_code(places, range, code, &is_whole));
    size_t count = 0, at = 0;
    for (struct instruction instruction; is_whole && at < range->size; at += instruction.length) {
        is_whole = instruction_decode(EM_X86_64, (struct bytes){code + at, range->size - at}, 0,
                                      &instruction);
        offsets[count++] = (u8)at;
    }
    if (!is_whole || count != range->instructions)
        return map_add(sums, range->start, 0, range->count * range->instructions);
    for (size_t i = 0; i < count; i++)
        TRY(map_add(sums, range->start + offsets[i], 0, range->count));
    return NULL;
}
