/* Where the instructions of a binary start, and how they change control flow. Like llvm-profgen
 * it sweeps each text section, as a rule but .plt, restarting at every symbol. The code from one
 * symbol to the next is decoded when it is first asked about. Any number of threads may ask at
 * once. */
#pragma once

#include "code/elf_file.h"

/* A link-time address minus the map's origin. */
typedef u32 code_offset;
/* Anything that is not an instruction of the binary. */
enum { EXTERNAL = 0 };

enum instruction_flow {
    FLOW_UNDECODED,
    FLOW_NO_INSTRUCTION,
    FLOW_PLAIN,
    FLOW_CONDITIONAL,
    FLOW_INDIRECT_JUMP,
    FLOW_JUMP, /* from here on, a range of straight-line code cannot pass over the instruction */
    FLOW_CALL,
    FLOW_RETURN,
};

struct code_block {
    code_offset start, end;
    struct bytes code; /* up to the end of the section */
};

struct instruction_map {
    u16 machine;
    u64 origin;
    u32 size;                      /* all offsets are below it */
    u8 *marks;                     /* for each offset: its flow times 16 plus its length */
    VEC(struct code_block) blocks; /* by address */
    u64 *heads;                    /* the marks of instructions that were decoded, by their heads */
};

static inline bool section_holds_code(const struct elf_section *section, bool with_plt)
{
    return (section->flags & SHF_EXECINSTR) && section->bytes.size &&
           (with_plt || !same_text(section->name, ".plt"));
}

/* `starts` holds the addresses at which decoding restarts, in ascending order. */
MUST_CHECK struct error *instruction_map_init(struct instruction_map *map,
                                              const struct elf_file *file, const u64_vec *starts,
                                              bool with_plt);
void instruction_map_free(struct instruction_map *map);

u8 instruction_map_decode(const struct instruction_map *map, code_offset offset);

static inline bool instruction_is_decoded(const struct instruction_map *map, code_offset offset)
{
    return __atomic_load_n(&map->marks[offset], __ATOMIC_RELAXED);
}

static inline u8 instruction_mark(const struct instruction_map *map, code_offset offset)
{
    u8 mark = __atomic_load_n(&map->marks[offset], __ATOMIC_RELAXED);
    return LIKELY(mark) ? mark : instruction_map_decode(map, offset);
}

static inline enum instruction_flow instruction_flow(const struct instruction_map *map,
                                                     code_offset offset)
{
    return instruction_mark(map, offset) >> 4;
}

/* 0 if no instruction starts there. */
static inline unsigned instruction_length(const struct instruction_map *map, code_offset offset)
{
    return instruction_mark(map, offset) & 15;
}

/* EXTERNAL outside the map. */
static inline code_offset code_offset_of(const struct instruction_map *map, u64 address)
{
    return address - map->origin < map->size ? (code_offset)(address - map->origin) : EXTERNAL;
}

/* EXTERNAL unless an instruction starts at the address. */
static inline code_offset instruction_at(const struct instruction_map *map, u64 address)
{
    code_offset offset = code_offset_of(map, address);
    return instruction_length(map, offset) ? offset : EXTERNAL;
}

/* The first instruction at or after `offset`, or the map's size. */
code_offset instruction_from(const struct instruction_map *map, code_offset offset);
/* The last instruction before `offset`, or EXTERNAL. */
code_offset instruction_before(const struct instruction_map *map, code_offset offset);

/* Given an instruction. */
static inline code_offset instruction_after(const struct instruction_map *map, code_offset offset)
{
    code_offset next = offset + instruction_length(map, offset);
    return LIKELY(instruction_length(map, next)) ? next : instruction_from(map, next);
}

/* `span` points to anything with a `start` and an `end`. */
#define for_each_instruction(offset, map, span)                                                    \
    for (code_offset offset = instruction_from(map, (span)->start); offset < (span)->end;          \
         offset = instruction_after(map, offset))

/* The call that returns to `offset`, or EXTERNAL. */
code_offset call_before(const struct instruction_map *map, code_offset offset);
/* Whether control can run from one instruction to another without a taken branch. */
bool falls_through(const struct instruction_map *map, code_offset first, code_offset last);
/* Where a direct call or jump leads, which may be EXTERNAL. */
code_offset direct_target(const struct instruction_map *map, code_offset offset, bool *is_direct);
/* Whether there is a branch at one offset that can lead to an instruction at the other. */
bool can_branch(const struct instruction_map *map, code_offset from, code_offset to);
