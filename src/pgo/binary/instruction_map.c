#include "pgo/binary/instruction_map.h"

#include "base/cursor.h"
#include "code/instruction.h"
#include "pgo/model/pages.h"

enum { NO_INSTRUCTION = FLOW_NO_INSTRUCTION << 4, X86_LOCK_PREFIX = 0xf0 };
enum { LARGEST_DENSE_MAP = 8 << 20, HEAD_BITS = 13, LONGEST_HEAD = 6 };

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
                                   const u64_vec *starts, bool with_plt)
{
    u64 low = UINT64_MAX, high = 0;
    vec_for_each (section, &file->sections) {
        if (!section_holds_code(section, with_plt))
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
    TRY_ALLOC(map->heads = calloc(1 << HEAD_BITS, sizeof *map->heads));
    vec_for_each (section, &file->sections)
        if (section_holds_code(section, with_plt))
            TRY(add_blocks(map, section, starts));
    vec_sort(&map->blocks, compare_blocks);
    return NULL;
}

void instruction_map_free(struct instruction_map *map)
{
    pages_free(map->marks, mark_count(map));
    free(map->heads);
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

/* An entry of `heads` is the bytes, their number, and in its low byte the mark. */
static u64 head_key(u64 bytes, unsigned length)
{
    return bytes << (64 - 8 * length) | length << 8;
}

static u64 *head_entry(const struct instruction_map *map, u64 key)
{
    return &map->heads[(key ^ key >> 37) * 0x9e3779b97f4a7c15ULL >> (64 - HEAD_BITS)];
}

/* Compilers use few opcodes and operands, so nearly every instruction starts like an earlier one,
 * and looking it up takes a tenth of the time of decoding it. 0 if it is not known. */
static unsigned known_mark(const struct instruction_map *map, u64 bytes)
{
    unsigned mark = 0;
#pragma GCC unroll 6
    for (unsigned length = 1; length <= LONGEST_HEAD; length++) {
        u64 key = head_key(bytes, length);
        u64 difference = key ^ __atomic_load_n(head_entry(map, key), __ATOMIC_RELAXED);
        mark |= (unsigned)difference & -(unsigned)(difference <= UINT8_MAX);
    }
    return mark;
}

static unsigned decode_mark(const struct instruction_map *map, struct bytes code, unsigned *length)
{
    bool has_room = code.size >= INSTRUCTION_MAX_LENGTH;
    unsigned mark = has_room ? known_mark(map, load_u64(code.data)) : 0;
    *length = mark & 15;
    if (LIKELY(mark))
        return mark;
    struct instruction instruction = {.length = 1};
    /* LLVM takes this prefix for an instruction, and context profiles count instructions. */
    bool is_valid = (map->machine != EM_AARCH64 && code.data[0] == X86_LOCK_PREFIX) ||
                    instruction_decode(map->machine, code, 0, &instruction);
    *length = instruction.length;
    mark = is_valid ? flow_of(&instruction) << 4 | instruction.length : NO_INSTRUCTION;
    if (has_room && instruction.head_length && instruction.head_length <= LONGEST_HEAD) {
        u64 key = head_key(load_u64(code.data), instruction.head_length);
        __atomic_store_n(head_entry(map, key), key | mark, __ATOMIC_RELAXED);
    }
    return mark;
}

static void decode_block(const struct instruction_map *map, const struct code_block *block)
{
    for (code_offset offset = block->start; offset < block->end;) {
        size_t done = offset - block->start;
        unsigned length;
        set_mark(map, offset,
                 decode_mark(map, (struct bytes){block->code.data + done, block->code.size - done},
                             &length));
        code_offset end = MIN(offset + length, block->end);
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

code_offset direct_target(const struct instruction_map *map, code_offset offset, bool *is_direct)
{
    const struct code_block *block = vec_floor(&map->blocks, start, offset);
    struct instruction branch = {0};
    if (block && offset < block->end) {
        size_t done = offset - block->start;
        instruction_decode(map->machine,
                           (struct bytes){block->code.data + done, block->code.size - done},
                           map->origin + offset, &branch);
    }
    *is_direct = branch.target != 0;
    return code_offset_of(map, branch.target);
}

bool can_branch(const struct instruction_map *map, code_offset from, code_offset to)
{
    enum instruction_flow flow = instruction_flow(map, from);
    if (flow <= FLOW_PLAIN || !instruction_length(map, to))
        return false;
    if (flow == FLOW_RETURN || flow == FLOW_INDIRECT_JUMP)
        return true;
    bool is_direct;
    return direct_target(map, from, &is_direct) == to || !is_direct;
}
