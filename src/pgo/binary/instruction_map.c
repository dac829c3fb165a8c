#include "pgo/binary/instruction_map.h"

#include "code/instruction.h"
#include "pgo/model/pages.h"

enum { NO_INSTRUCTION = FLOW_NO_INSTRUCTION << 4, X86_LOCK_PREFIX = 0xf0 };
enum { LARGEST_DENSE_MAP = 8 << 20 };

static int compare_blocks(const void *a, const void *b)
{
    return COMPARE(((const struct code_block *)a)->start, ((const struct code_block *)b)->start);
}

static struct error *add_blocks(struct instruction_map *map, const struct elf_section *section,
                                const u64_vec *starts)
{
    u64 section_end = section->address + section->bytes.size;
    vec_for_each (start, starts) {
        u64 end = start == vec_last(starts) ? section_end : MIN(start[1], section_end);
        if (*start < section->address || *start >= end)
            continue;
        struct bytes code = {section->bytes.data + (*start - section->address),
                             section_end - *start};
        TRY(vec_push(&map->blocks, (struct code_block){(code_offset)(*start - map->origin),
                                                       (code_offset)(end - map->origin), code}));
    }
    return NULL;
}

/* Room to look at the offset after the last instruction. */
static size_t mark_count(const struct instruction_map *map)
{
    return (size_t)map->size + INSTRUCTION_MAX_LENGTH + 1;
}

struct error *instruction_map_init(struct instruction_map *map, const struct elf_file *file,
                                   const u64_vec *starts)
{
    u64 low = UINT64_MAX, high = 0;
    vec_for_each (section, &file->sections) {
        if (!section_holds_code(section))
            continue;
        low = MIN(low, section->address);
        high = MAX(high, section->address + MIN(section->bytes.size, ~section->address));
    }
    if (low >= high)
        return error_remedy(error_new("%s holds no code", file->path),
                            "a separate debug file goes under --debug-binary");
    if (high - low > UINT32_MAX - 64)
        return error_new("%s: its code spans more than 4 GiB", file->path);
    *map = (struct instruction_map){file->machine, low - 1, .size = (u32)(high - low + 1)};
    TRY_ALLOC(map->marks = pages_allocate(mark_count(map), map->size <= LARGEST_DENSE_MAP));
    vec_for_each (section, &file->sections)
        if (section_holds_code(section))
            TRY(add_blocks(map, section, starts));
    vec_sort(&map->blocks, compare_blocks);
    return NULL;
}

void instruction_map_free(struct instruction_map *map)
{
    pages_free(map->marks, mark_count(map));
    vec_free(&map->blocks);
}

static enum instruction_flow flow_of(const struct instruction *instruction)
{
    switch (instruction->kind) {
    case INSTRUCTION_CALL:
        return FLOW_CALL;
    case INSTRUCTION_RETURN:
    case INSTRUCTION_SYSTEM_RETURN:
        return FLOW_RETURN;
    case INSTRUCTION_JUMP:
        return instruction->is_indirect ? FLOW_INDIRECT_JUMP : FLOW_JUMP;
    case INSTRUCTION_CONDITIONAL:
        return FLOW_CONDITIONAL;
    default:
        return FLOW_PLAIN;
    }
}

/* Threads that decode one block at the same time store the same marks. */
static void set_mark(const struct instruction_map *map, code_offset offset, unsigned mark)
{
    __atomic_store_n(&map->marks[offset], (u8)mark, __ATOMIC_RELAXED);
}

static void decode_block(const struct instruction_map *map, const struct code_block *block)
{
    for (code_offset offset = block->start; offset < block->end;) {
        size_t done = offset - block->start;
        struct bytes code = {block->code.data + done, block->code.size - done};
        struct instruction instruction = {.length = 1};
        /* LLVM takes this prefix for an instruction, and context profiles count instructions. */
        bool is_valid = (map->machine != EM_AARCH64 && code.data[0] == X86_LOCK_PREFIX) ||
                        instruction_decode(map->machine, code, 0, &instruction);
        set_mark(map, offset,
                 is_valid ? flow_of(&instruction) << 4 | instruction.length : NO_INSTRUCTION);
        code_offset end = MIN(offset + instruction.length, block->end);
        while (++offset < end)
            set_mark(map, offset, NO_INSTRUCTION);
    }
}

u8 instruction_map_decode(const struct instruction_map *map, code_offset offset)
{
    const struct code_block *block = vec_floor(&map->blocks, start, offset);
    if (block && offset < block->end)
        decode_block(map, block);
    else
        set_mark(map, offset, NO_INSTRUCTION);
    return __atomic_load_n(&map->marks[offset], __ATOMIC_RELAXED);
}

code_offset instruction_from(const struct instruction_map *map, code_offset offset)
{
    if (offset < map->size && instruction_length(map, offset))
        return offset;
    size_t first = count_up_to(map->blocks.items, map->blocks.count, start, offset);
    for (size_t i = first ? first - 1 : 0; i < map->blocks.count; i++) {
        const struct code_block *block = &map->blocks.items[i];
        for (offset = MAX(offset, block->start); offset < block->end; offset++)
            if (instruction_length(map, offset))
                return offset;
    }
    return map->size;
}

code_offset instruction_before(const struct instruction_map *map, code_offset offset)
{
    for (unsigned back = 1; back <= INSTRUCTION_MAX_LENGTH && back < offset; back++)
        if (instruction_length(map, offset - back))
            return offset - back;
    for (size_t i = count_up_to(map->blocks.items, map->blocks.count, start, offset); i-- > 0;) {
        const struct code_block *block = &map->blocks.items[i];
        for (offset = MIN(offset, block->end); offset > block->start;)
            if (instruction_length(map, --offset))
                return offset;
    }
    return EXTERNAL;
}

code_offset call_before(const struct instruction_map *map, code_offset offset)
{
    code_offset call = instruction_before(map, offset);
    return instruction_flow(map, call) == FLOW_CALL ? call : EXTERNAL;
}

bool falls_through(const struct instruction_map *map, code_offset first, code_offset last)
{
    if (first > last)
        return false;
    for (code_offset offset = first; offset < last; offset = instruction_after(map, offset))
        if (instruction_flow(map, offset) >= FLOW_JUMP)
            return false;
    return true;
}
