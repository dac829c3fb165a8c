/* Turns a plan into code. What is added never touches the flags or the stack, and each sequence has
 * one point before which it is undone, and after which it is finished, when a thread stops in it.
 */
#include "engine/cache/x86/translation.h"

#include "base/cursor.h"

enum { REX_W = 0x48, OPCODE_LEA = 0x8d, SITES_PER_INSTRUCTION = 6, CHECK_BIAS = 128 };
enum { PREFETCH_DISTANCE = 1024 };

/* A forward conditional branch, whose edge is written after the body to keep that short. */
struct postponed {
    u32 distance_place, edge;
    u8 still_saved;
};

struct builder {
    struct translation *translation;
    struct assembler *a;
    const struct fragment_plan *plan;
    u32 fragment;
    size_t index, offset; /* of the instruction at hand */
    u8 not_taken, check_steps;
    bool is_copying;
    u8 still_saved;           /* SAVED_RCX, until an instruction needs rcx */
    u32 return_address_place; /* of the distance in a push, or 0 */
    struct postponed postponed[FRAGMENT_MAX_CONDITIONALS];
    size_t postponed_count;
};

static bool fits_i32(u64 value)
{
    return (u64)(i64)(i32)value == value;
}

static void mark_before(struct builder *b, enum site_kind kind, size_t offset, u8 saved, u8 spare)
{
    b->is_copying = kind == SITE_COPY;
    translation_mark(b->translation, (struct site){.kind = kind,
                                                   .subject = b->fragment,
                                                   .offset = (u8)offset,
                                                   .saved = saved | b->still_saved,
                                                   .spare = spare});
}

static void mark_edge(struct builder *b, enum site_kind kind, u32 edge, u8 saved)
{
    b->is_copying = false;
    translation_mark(b->translation, (struct site){.kind = kind, .subject = edge, .saved = saved});
}

/* Edges need rcx. Most fragments do not, and moving it to and fro would be a third of their cost.
 */

static void reclaim_rcx(struct builder *b)
{
    mark_before(b, SITE_BEFORE, b->offset, 0, 0);
    emit_restore(b->a, RCX, SLOT(rcx));
    b->still_saved = 0;
}

static void borrow_rcx(const struct builder *b)
{
    if (!b->still_saved)
        emit_save(b->a, RCX, SLOT(rcx));
}

/* The program's code */

static void copy(struct builder *b, const struct instruction_form *form)
{
    if (!b->is_copying)
        mark_before(b, SITE_COPY, b->offset, 0, 0);
    /* A constant size is faster. The plan's bytes and the cache both have room to spare. */
    memcpy(b->a->next, b->plan->bytes + b->offset, FORM_MAX_LENGTH + 1);
    b->a->next += form->length;
}

static void copy_with_spare_base(struct builder *b, const struct instruction_form *form)
{
    mark_before(b, SITE_BEFORE, b->offset, 0, 0);
    emit_save(b->a, form->spare, SLOT(spare));
    mark_before(b, SITE_BEFORE, b->offset, SAVED_SPARE, form->spare);
    emit_constant(b->a, form->spare, form->operand);
    u8 *modrm = b->a->next + form->modrm_at;
    emit_bytes(b->a, b->plan->bytes + b->offset, form->length);
    *modrm = 0x80 | (*modrm & 0x38) | (form->spare & 7);
    memset(modrm + 1, 0, sizeof(u32));
    mark_before(b, SITE_BEFORE, b->offset + form->length, SAVED_SPARE, form->spare);
    emit_restore(b->a, form->spare, SLOT(spare));
}

static void copy_rip_relative(struct builder *b, const struct instruction_form *form)
{
    u64 distance = form->operand - (b->a->address + assembler_place(b->a) + form->length);
    if (fits_i32(distance)) {
        u8 *displacement = b->a->next + form->modrm_at + 1;
        copy(b, form);
        memcpy(displacement, &(u32){(u32)distance}, sizeof(u32));
    } else if (!form->map && form->opcode == OPCODE_LEA && (form->rex & REX_W) == REX_W) {
        u8 modrm = b->plan->bytes[b->offset + form->modrm_at];
        mark_before(b, SITE_BEFORE, b->offset, 0, 0);
        emit_constant(b->a, (modrm >> 3 & 7) | (form->rex & 4) << 1, form->operand);
    } else {
        copy_with_spare_base(b, form);
    }
}

/* Edges */

static u32 add_edge(struct builder *b, const struct instruction_form *form, u64 to)
{
    struct translation *translation = b->translation;
    bool is_conditional = form->branch == BRANCH_CONDITIONAL;
    u64 is_branch = form->branch != BRANCH_NONE, instructions = b->index + is_branch;
    u64 is_call = form->branch == BRANCH_CALL || form->branch == BRANCH_INDIRECT_CALL;
    translation->edges.items[translation->edges.count] = (struct edge){
        .start = b->plan->start,
        .tally = instructions | (b->not_taken + is_branch) << TALLY_BRANCHES_SHIFT |
                 is_call << TALLY_CALLS_SHIFT,
        .version = b->plan->version,
        .end = (u8)(b->offset + form->length),
        .conditionals = b->not_taken + is_conditional,
        .is_conditional = is_conditional,
        .kind = form->branch,
        .to = to,
        .popped = form->popped,
        .instructions = (u8)instructions,
        .length = form->length,
        .check_steps = b->check_steps,
    };
    return (u32)translation->edges.count++;
}

/* Leaves the new position in ecx. The last store is what logs the edge. Perfloom's processor was
 * the last to read the log, and fetching each line back only when it is needed triples the time. */
static void emit_log(struct assembler *a, u32 edge, bool prefetches)
{
    emit_on_slot32(a, OPCODE_LOAD, RCX, SLOT(position));
    EMIT(a, 0x65, OPCODE_STORE_CONSTANT, 0x04, 0x8d); /* mov dword gs:[log + 4 * rcx], edge */
    emit_u32(a, SLOT(log));
    emit_u32(a, edge);
    if (prefetches) {
        EMIT(a, 0x65, 0x0f, 0x0d, 0x0c, 0x8d); /* prefetchw gs:[log + 4 * rcx + ...] */
        emit_u32(a, SLOT(log) + PREFETCH_DISTANCE);
    }
    EMIT(a, OPCODE_LEA, 0x49, 0x01); /* lea ecx, [rcx + 1] */
    emit_on_slot32(a, OPCODE_STORE, RCX, SLOT(position));
}

static u8 *emit_skip_if_full(struct assembler *a)
{
    EMIT(a, 0x0f, 0xb7, 0xc9); /* movzx ecx, cx */
    return emit_skip(a, OPCODE_JRCXZ);
}

/* Any other branch has run by now. A jump has not: a watchpoint on the instruction before it must
 * stop the thread at the jump, as it would in the original. */
static void mark_unlogged(struct builder *b, u32 number, u8 saved)
{
    if (b->translation->edges.items[number].kind == BRANCH_JUMP)
        mark_before(b, SITE_BEFORE, b->offset, saved, 0);
    else
        mark_edge(b, SITE_UNLOGGED, number, saved);
}

static void emit_direct_edge(struct builder *b, u32 number)
{
    struct assembler *a = b->a;
    struct edge *edge = &b->translation->edges.items[number];
    if (!b->still_saved)
        mark_unlogged(b, number, 0);
    borrow_rcx(b);
    mark_unlogged(b, number, SAVED_RCX);
    emit_log(a, number, edge->to < edge->start + edge->end); /* every loop has such an edge */
    mark_edge(b, SITE_LOGGED, number, SAVED_RCX);
    u8 *full = emit_skip_if_full(a);
    edge->link = emit_link(a, 0);
    memset(a->start + edge->link, 0, sizeof(u32)); /* to the way out, which comes next */
    assembler_land(a, full);
    emit_constant(a, RCX, edge->to);
    emit_jump(a, b->translation->routines.leave_to_rcx);
}

/* The target is in rax. Its low 16 bits pick a chain of landings. */
static void emit_indirect_edge(struct builder *b, u32 number)
{
    struct assembler *a = b->a;
    mark_edge(b, SITE_UNLOGGED, number, SAVED_RAX | SAVED_RCX);
    emit_save(a, RAX, SLOT(target));
    emit_log(a, number, true);
    mark_edge(b, SITE_TARGET_SAVED, 0, SAVED_RAX | SAVED_RCX);
    u8 *full = emit_skip_if_full(a);
    EMIT(a, 0x0f, 0xb7, 0xc8);        /* movzx ecx, ax */
    EMIT(a, REX_W, OPCODE_LEA, 0x05); /* lea rax, [the start of the code] */
    emit_distance(a, 0);
    EMIT(a, OPCODE_LOAD, 0x8c, 0x88); /* mov ecx, [rax + 4 * rcx - LOOKUP_SIZE] */
    emit_u32(a, -(u32)LOOKUP_SIZE);
    EMIT(a, REX_W, OPCODE_LEA, 0x0c, 0x01); /* lea rcx, [rcx + rax] */
    EMIT(a, 0xff, 0xe1);                    /* jmp rcx */
    assembler_land(a, full);
    emit_jump(a, b->translation->routines.leave);
}

/* Branches */

/* The original address goes on the stack, in one store, so that the program sees no difference. */
static void emit_push_return_address(struct builder *b)
{
    u64 address = b->plan->start + b->plan->size;
    if (fits_i32(address)) {
        EMIT(b->a, 0x68);
        emit_u32(b->a, (u32)address);
        return;
    }
    EMIT(b->a, 0xff, 0x35); /* push [rip + ...] */
    b->return_address_place = assembler_place(b->a);
    emit_u32(b->a, 0);
}

static void emit_load_target(struct builder *b, const struct instruction_form *form)
{
    struct assembler *a = b->a;
    if (form->is_rip_relative) {
        if (form->has_fs)
            EMIT(a, 0x64);
        EMIT(a, REX_W, 0xa1); /* mov rax, [a 64-bit address] */
        emit_u64(a, form->operand);
        return;
    }
    const u8 *modrm = b->plan->bytes + b->offset + form->modrm_at;
    if (form->has_fs)
        EMIT(a, 0x64);
    if (form->has_address_size)
        EMIT(a, 0x67);
    EMIT(a, REX_W | (form->rex & 3), OPCODE_LOAD, *modrm & 0xc7); /* mov rax, the same operand */
    emit_bytes(a, modrm + 1, form->length - form->modrm_at - 1U);
}

static void emit_indirect(struct builder *b, const struct instruction_form *form)
{
    struct assembler *a = b->a;
    mark_before(b, SITE_BEFORE, b->offset, 0, 0);
    emit_save(a, RAX, SLOT(rax));
    borrow_rcx(b);
    mark_before(b, SITE_BEFORE, b->offset, SAVED_RAX, 0);
    if (form->branch != BRANCH_RETURN) {
        emit_load_target(b, form);
    } else if (form->popped) {
        EMIT(a, REX_W, OPCODE_LOAD, 0x04, 0x24); /* mov rax, [rsp] */
        EMIT(a, REX_W, OPCODE_LEA, 0xa4, 0x24);  /* lea rsp, [rsp + ...] */
        emit_u32(a, 8U + form->popped);
    } else {
        EMIT(a, 0x58); /* pop rax */
    }
    if (form->branch == BRANCH_INDIRECT_CALL)
        emit_push_return_address(b);
    emit_indirect_edge(b, add_edge(b, form, 0));
}

/* loop and jrcxz have only a short form, and no opposite. */
static void emit_counting_branch(struct builder *b, const struct instruction_form *form, u32 edge)
{
    if (form->has_address_size)
        EMIT(b->a, 0x67);
    u8 *taken = emit_skip(b->a, form->opcode);
    mark_before(b, SITE_BEFORE, b->offset + form->length, 0, 0);
    u8 *not_taken = emit_skip(b->a, OPCODE_SHORT_JUMP);
    assembler_land(b->a, taken);
    emit_direct_edge(b, edge);
    assembler_land(b->a, not_taken);
}

static void emit_conditional(struct builder *b, const struct instruction_form *form)
{
    u32 edge = add_edge(b, form, form->operand);
    u8 condition = form->opcode & 0x0f;
    mark_before(b, SITE_BEFORE, b->offset, 0, 0);
    if (form->opcode >= 0xe0) {
        emit_counting_branch(b, form, edge);
    } else if (form->operand <= b->plan->start + b->offset) {
        u8 *not_taken = emit_skip(b->a, 0x70 | (condition ^ 1));
        emit_direct_edge(b, edge);
        assembler_land(b->a, not_taken);
    } else {
        EMIT(b->a, 0x0f, 0x80 | condition);
        b->postponed[b->postponed_count++] =
            (struct postponed){assembler_place(b->a), edge, b->still_saved};
        emit_u32(b->a, 0);
    }
    b->not_taken++;
}

static void emit_instruction(struct builder *b, const struct instruction_form *form)
{
    if (b->still_saved && !form->spares_rcx)
        reclaim_rcx(b);
    if (form->branch == BRANCH_NONE && form->is_rip_relative) {
        copy_rip_relative(b, form);
    } else if (form->branch == BRANCH_NONE) {
        copy(b, form);
    } else if (form->branch == BRANCH_CONDITIONAL) {
        emit_conditional(b, form);
    } else if (form->branch == BRANCH_JUMP) {
        emit_direct_edge(b, add_edge(b, form, form->operand));
    } else if (form->branch == BRANCH_CALL) {
        mark_before(b, SITE_BEFORE, b->offset, 0, 0);
        emit_push_return_address(b);
        emit_direct_edge(b, add_edge(b, form, form->operand));
    } else {
        emit_indirect(b, form);
    }
}

/* Checking the original: crc32 is the one way to compare many bytes that leaves the flags alone. */

#ifdef __x86_64__
bool translation_is_supported(void)
{
    return __builtin_cpu_supports("sse4.2");
}

__attribute__((target("sse4.2"))) static u32 add_to_sum(u32 sum, const u8 *bytes, size_t size)
{
    return size == 8 ? (u32)__builtin_ia32_crc32di(sum, load_u64(bytes))
                     : __builtin_ia32_crc32qi(sum, *bytes);
}
#else
bool translation_is_supported(void)
{
    return false;
}

static u32 add_to_sum(u32 sum, const u8 *bytes, size_t size)
{
    return sum + bytes[size - 1]; /* never reached */
}
#endif

enum reach { REACH_RELATIVE, REACH_ABSOLUTE, REACH_BY_RAX };

static enum reach reach_of(const struct builder *b)
{
    u64 start = b->plan->start, distance = start - (b->a->address + assembler_place(b->a));
    if (fits_i32(distance - FRAGMENT_MAX_CODE) && fits_i32(distance + FRAGMENT_MAX_CODE))
        return REACH_RELATIVE;
    return fits_i32(start + FRAGMENT_MAX_BYTES) ? REACH_ABSOLUTE : REACH_BY_RAX;
}

/* crc32 rcx, the original code */
static void emit_sum(const struct builder *b, enum reach reach, size_t offset, size_t size)
{
    struct assembler *a = b->a;
    u64 address = b->plan->start + offset;
    EMIT(a, 0xf2, REX_W, 0x0f, 0x38, size == 8 ? 0xf1 : 0xf0);
    if (reach == REACH_BY_RAX) {
        EMIT(a, 0x48, (u8)(offset - CHECK_BIAS));
    } else if (reach == REACH_ABSOLUTE) {
        EMIT(a, 0x0c, 0x25);
        emit_u32(a, (u32)address);
    } else {
        EMIT(a, 0x0d);
        emit_distance(a, (u32)(address - a->address));
    }
}

static void emit_check(struct builder *b)
{
    struct assembler *a = b->a;
    size_t size = b->plan->size, step = size >= 8 ? 8 : 1;
    enum reach reach = reach_of(b);
    if (reach == REACH_BY_RAX) {
        emit_save(a, RAX, SLOT(rax));
        mark_before(b, SITE_ENTRY, 0, SAVED_RAX, 0);
        emit_constant(a, RAX, b->plan->start + CHECK_BIAS);
    }
    EMIT(a, 0xb9, 0, 0, 0, 0); /* mov ecx, 0 */
    u32 sum = 0;
    for (size_t done = 0; done < size; done += step) {
        size_t offset = MIN(done, size - step); /* no byte beyond the fragment is read */
        emit_sum(b, reach, offset, step);
        b->check_steps++;
        sum = add_to_sum(sum, b->plan->bytes + offset, step);
    }
    if (reach == REACH_BY_RAX)
        emit_restore(a, RAX, SLOT(rax));
    EMIT(a, OPCODE_LEA, 0x89); /* lea ecx, [rcx - sum] */
    emit_u32(a, -sum);
    u8 *same = emit_skip(a, OPCODE_JRCXZ);
    emit_constant(a, RCX, b->plan->start);
    emit_jump(a, b->translation->routines.leave_to_rcx);
    assembler_land(a, same);
}

/* Fragments */

static void point_here(struct assembler *a, u32 distance_place)
{
    u32 distance = assembler_place(a) - (distance_place + 4);
    memcpy(a->start + distance_place, &distance, sizeof distance);
}

static void emit_ending(struct builder *b)
{
    u64 end = b->plan->start + b->plan->size;
    u8 last = b->plan->forms[b->plan->count - 1].branch;
    if (last == BRANCH_NONE || last == BRANCH_CONDITIONAL)
        emit_direct_edge(b, add_edge(b, &(struct instruction_form){.branch = BRANCH_NONE}, end));
    if (b->return_address_place) {
        b->a->next = b->a->start + align_up(assembler_place(b->a), 8);
        point_here(b->a, b->return_address_place);
        emit_u64(b->a, end);
    }
    for (size_t i = 0; i < b->postponed_count; i++) {
        point_here(b->a, b->postponed[i].distance_place);
        b->still_saved = b->postponed[i].still_saved;
        emit_direct_edge(b, b->postponed[i].edge);
    }
}

struct error *translation_add_fragment(struct translation *translation,
                                       const struct fragment_plan *plan)
{
    TRY(vec_reserve(&translation->sites, (plan->count + 2) * SITES_PER_INSTRUCTION));
    TRY(vec_reserve(&translation->edges, FRAGMENT_MAX_CONDITIONALS + 1));
    struct builder b = {.translation = translation,
                        .a = &translation->code,
                        .plan = plan,
                        .still_saved = SAVED_RCX,
                        .fragment = (u32)translation->fragments.count};
    TRY(vec_push(&translation->fragments,
                 (struct fragment){.start = plan->start,
                                   .place = assembler_place(b.a),
                                   .first_edge = (u32)translation->edges.count,
                                   .size = (u8)plan->size,
                                   .is_checked = plan->is_checked}));
    struct fragment *fragment = vec_last(&translation->fragments);
    mark_before(&b, SITE_ENTRY, 0, 0, 0);
    if (plan->is_checked)
        emit_check(&b);
    for (; b.index < plan->count; b.index++) {
        emit_instruction(&b, &plan->forms[b.index]);
        b.offset += plan->forms[b.index].length;
        fragment->instruction_ends[b.offset / 64] |= UINT64_C(1) << b.offset % 64;
    }
    emit_ending(&b);
    fragment->edge_count = (u8)(translation->edges.count - fragment->first_edge);
    return NULL;
}

struct error *translation_add_landing(struct translation *translation, u64 address, u32 otherwise,
                                      u32 *place, u32 *link)
{
    TRY(vec_reserve(&translation->sites, 1));
    struct assembler *a = &translation->code;
    *place = assembler_place(a);
    translation_mark(translation,
                     (struct site){.kind = SITE_TARGET_SAVED, .saved = SAVED_RAX | SAVED_RCX});
    emit_restore(a, RAX, SLOT(target));
    emit_constant(a, RCX, -address);
    EMIT(a, REX_W, OPCODE_LEA, 0x0c, 0x01); /* lea rcx, [rcx + rax] */
    u8 *hit = emit_skip(a, OPCODE_JRCXZ);
    emit_jump(a, otherwise);
    assembler_land(a, hit);
    emit_restore(a, RAX, SLOT(rax));
    *link = emit_link(a, translation->routines.leave);
    return NULL;
}

struct error *translation_start(struct translation *translation, const struct cache_memory *memory)
{
    u8 *code = cache_memory_code(memory);
    translation->code = (struct assembler){code, code, cache_memory_address(memory, code)};
    TRY(vec_extend_to(&translation->fragments, 1));
    return vec_push(&translation->edges, (struct edge){.kind = BRANCH_NONE});
}

void translation_free(struct translation *translation)
{
    vec_free(&translation->fragments);
    vec_free(&translation->edges);
    vec_free(&translation->sites);
}
