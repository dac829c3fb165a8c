/* The inline stack of each instruction, in the terms of a profile: canonical names and line
 * offsets. An instruction is looked up in DWARF once. */
#pragma once

#include "pgo/binary/function_table.h"
#include "pgo/model/path_trie.h"

enum discriminator_form {
    DISCRIMINATORS_CHAINED, /* LLVM's base, duplication factor and copy */
    DISCRIMINATORS_PLAIN,
    DISCRIMINATORS_IN_FIELDS, /* the same three as gcc has them from release 16 on */
};

struct location_map {
    struct debug_info *dwarf; /* may be NULL */
    const struct instruction_map *code;
    struct name_table *names;
    const struct function_table *functions;
    struct gcc_names *gcc_names;  /* NULL unless the profile is for gcc */
    enum discriminator_form form; /* may change until a place is asked for */

    /* Of frames with undecoded discriminators, outermost first. A path is called a location. */
    struct path_trie stacks;
    u32 *locations;          /* for each offset: its location plus one, or 0 */
    struct map name_by_text; /* keyed by where DWARF's string is, and for gcc by the declaration */
    source_stack frames;     /* for anyone to use */
    source_stack latest_frames; /* of the location `latest` */
    u32 latest;
    u32_vec labels;
};

/* Set the first six fields before. */
MUST_CHECK struct error *location_map_init(struct location_map *map);
void location_map_free(struct location_map *map);

MUST_CHECK struct error *location_map_look_up(struct location_map *map, code_offset offset);

/* Gives EMPTY_PATH for an instruction without a named function. */
MUST_CHECK static inline struct error *location_at(struct location_map *map, code_offset offset,
                                                   u32 *location)
{
    if (UNLIKELY(!map->locations[offset]))
        TRY(location_map_look_up(map, offset));
    *location = map->locations[offset] - 1;
    return NULL;
}

static inline u32 location_function(const struct location_map *map, u32 location)
{
    return frame_name(map->names, path_last(&map->stacks, location));
}

/* Of the innermost frame, with its discriminator as DWARF has it. */
static inline place location_raw_place(const struct location_map *map, u32 location)
{
    return frame_place(map->names, path_last(&map->stacks, location));
}

/* The same with only the base discriminator. */
place location_place(const struct location_map *map, u32 location);
/* How many times the compiler copied the location's code, as when it unrolls a loop. */
u32 location_duplication(const struct location_map *map, u32 location);

/* The probe index in a discriminator of a binary with pseudo probes. */
u32 discriminator_probe_index(u32 discriminator);
