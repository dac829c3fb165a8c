/* What is added leaves the stack as the program would, and changes the flags only just before an
 * instruction that overwrites them. Each sequence has one point before which it is undone, and
 * after which it is finished, when a thread stops in it. */
#include "engine/cache/x86/fragment.h"

#include "engine/cache/call_effects.h"

enum { PAGE = 4096, CHECK_BIAS = 128, PREFETCH_DISTANCE = 512, NOWHERE = UINT8_MAX };
enum { OPCODE_ADD_SMALL = 0x83, OPCODE_COMPARE = 0x3b, CONDITION_ABOVE_OR_EQUAL = 3 };

struct builder {
    struct translation *translation;
    struct assembler *a;
    const struct fragment_plan *plan;
    u32 fragment;
    u32 edge;             /* that ends the stretch at hand */
    size_t index, offset; /* of the instruction at hand */
    u8 not_taken, check_steps;
    u8 state;   /* as in a site */
    u8 changed; /* those of OWN_R10 and OWN_R11 whose values in the context are out of date */
    bool is_copying;
    size_t count_at, room_at; /* the instructions before which it counts, and looks at its room */
    u8 *full;                 /* a short branch that has yet to be led to `full_place` */
    u32 full_place;
    u32 return_address_place; /* of the distance in a push, or 0 */
};

static struct site site_before(const struct builder *b, u8 state)
{
    return (struct site){.kind = SITE_BEFORE,
                         .subject = b->fragment,
                         .offset = (u8)b->offset,
                         .state = b->state | state};
}

static void mark(struct builder *b, struct site site)
{
    b->is_copying = site.kind == SITE_COPY;
    lane_mark(&b->translation->hot, site);
}

static void mark_before(struct builder *b, u8 state)
{
    mark(b, site_before(b, state));
}

static struct fragment *fragment_of(const struct builder *b)
{
    return vec_last(&b->translation->fragments);
}

static void add_link(const struct builder *b, u32 place, u64 to)
{
    fragment_of(b)->stays_in_mapping &= to >= b->plan->mapping_start && to < b->plan->mapping_end;
    translation_link(b->translation, place, to);
}

static void link_jump(const struct builder *b, u64 to)
{
    add_link(b, emit_jump_link(b->a), to);
}

/* An address of the program's, or its negation, lies at the place if it is wide. */
static void note_address(const struct builder *b, u32 place, u64 address)
{
    if (address >> 32) {
        b->translation->addresses.items[b->translation->addresses.count++] = place;
        fragment_of(b)->address_count++;
    }
}

static void emit_address(const struct builder *b, struct assembler *a, unsigned reg, u64 address)
{
    note_address(b, assembler_place(a) + 2, address);
    emit_constant(a, reg, address);
}

static u32 add_way_out(const struct builder *b, u64 address)
{
    u32 place = translation_add_way_out(b->translation, address);
    note_address(b, place + WAY_OUT_ADDRESS_AT, address);
    return place;
}

/* Lending r10 and r11. Few instructions use them, and those get them back for a while. */

static void lend(struct builder *b, u8 registers)
{
    if (registers & ~b->state & OWN_R10) {
        mark_before(b, 0);
        emit_restore(b->a, R10, SLOT(r10));
        b->state |= OWN_R10;
    }
    if (registers & ~b->state & OWN_R11) {
        mark_before(b, 0);
        if (!b->translation->counts)
            emit_save(b->a, R11, SLOT(position));
        emit_restore(b->a, R11, SLOT(r11));
        b->state |= OWN_R11;
    }
}

static void take_back(struct builder *b, u8 registers)
{
    registers &= b->state;
    if (!registers)
        return;
    mark_before(b, 0);
    if (registers & b->changed & OWN_R10)
        emit_save(b->a, R10, SLOT(r10));
    if (registers & b->changed & OWN_R11)
        emit_save(b->a, R11, SLOT(r11));
    if (registers & OWN_R11)
        emit_restore(b->a, R11, SLOT(position));
    b->state &= ~registers;
    b->changed &= ~registers;
}

/* The program's code */

static void copy(struct builder *b, const struct instruction_form *form)
{
    if (!b->is_copying) {
        struct site site = site_before(b, 0);
        site.kind = SITE_COPY;
        mark(b, site);
    }
    /* A constant size is faster. The plan's bytes and the cache both have room to spare. */
    memcpy(b->a->next, b->plan->bytes + b->offset, FORM_MAX_LENGTH + 1);
    b->a->next += form->length;
}

/* Returns its ModRM byte. */
static u8 *copy_with_base(const struct builder *b, const struct instruction_form *form,
                          unsigned base)
{
    emit_address(b, b->a, base, form->operand);
    u8 *modrm = b->a->next + form->modrm_at;
    emit_bytes(b->a, b->plan->bytes + b->offset, form->length);
    *modrm = 0x80 | (*modrm & 0x38) | (base & 7);
    memset(modrm + 1, 0, sizeof(u32));
    return modrm;
}

static void copy_with_spare_base(struct builder *b, const struct instruction_form *form)
{
    mark_before(b, 0);
    emit_save(b->a, form->spare, SLOT(spare));
    struct site site = site_before(b, SAVED_SPARE);
    site.spare = form->spare;
    mark(b, site);
    copy_with_base(b, form, form->spare);
    site.offset += form->length;
    mark(b, site);
    emit_restore(b->a, form->spare, SLOT(spare));
}

static void copy_with_absolute_address(struct builder *b, const struct instruction_form *form)
{
    const u8 *bytes = b->plan->bytes + b->offset, *rest = bytes + form->modrm_at + 5;
    mark_before(b, 0);
    emit_bytes(b->a, bytes, form->modrm_at);
    EMIT(b->a, (bytes[form->modrm_at] & 0x38) | 4, 0x25);
    emit_u32(b->a, (u32)form->operand);
    emit_bytes(b->a, rest, (size_t)(bytes + form->length - rest));
}

static void copy_rip_relative(struct builder *b, const struct instruction_form *form)
{
    u64 distance = form->operand - (b->a->address + assembler_place(b->a) + form->length);
    bool is_legacy = form->map <= 1;
    if (fits_i32(distance)) {
        u8 *displacement = b->a->next + form->modrm_at + 1;
        fragment_of(b)->is_near = true;
        copy(b, form);
        memcpy(displacement, &(u32){(u32)distance}, sizeof(u32));
    } else if (!form->map && form->opcode == OPCODE_LEA && (form->rex & REX_W) == REX_W) {
        u8 modrm = b->plan->bytes[b->offset + form->modrm_at];
        mark_before(b, 0);
        emit_address(b, b->a, (modrm >> 3 & 7) | (form->rex & REX_R) << 1, form->operand);
    } else if (is_legacy && fits_i32(form->operand) && !(form->rex & REX_X) &&
               form->length < FORM_MAX_LENGTH) {
        copy_with_absolute_address(b, form);
    } else if (is_legacy && form->rex && !(b->state & OWN_R10)) {
        mark_before(b, 0);
        copy_with_base(b, form, R10)[-2 - form->map] |= REX_B;
    } else {
        copy_with_spare_base(b, form);
    }
}

/* Edges */

static u32 add_edge(const struct builder *b)
{
    return (u32)b->translation->edges.count++;
}

/* `form` is its branch, or NULL if the fragment only stops before the instruction at hand. */
static void describe_edge(const struct builder *b, u32 number, const struct instruction_form *form)
{
    struct edge edge = {.start = b->plan->start,
                        .version = b->plan->version,
                        .end = (u8)b->offset,
                        .conditionals = b->not_taken,
                        .kind = BRANCH_NONE,
                        .instructions = (u8)b->index,
                        .check_steps = b->check_steps};
    if (form) {
        edge.end += edge.length = form->length;
        edge.conditionals += edge.is_conditional = form->branch == BRANCH_CONDITIONAL;
        edge.kind = form->kind == FORM_SYSCALL ? BRANCH_SYSTEM_CALL : form->branch;
        edge.instructions++;
        edge.distance = form->branch <= BRANCH_CALL ? (i32)(form->operand - edge.start - edge.end)
                                                    : form->popped;
    }
    u64 is_call = edge.kind == BRANCH_CALL || edge.kind == BRANCH_INDIRECT_CALL;
    edge.outcome_scale =
        edge.kind < BRANCH_CALL || edge.kind == BRANCH_NONE ? 1U << edge.conditionals : 0;
    edge.tally = edge.instructions |
                 (u64)(b->not_taken + (edge.kind < BRANCH_NONE)) << TALLY_BRANCHES_SHIFT |
                 is_call << TALLY_CALLS_SHIFT;
    b->translation->edges.items[number] = edge;
}

static u32 counter_of(const struct builder *b)
{
    return COUNTERS_AT + b->edge * (u32)sizeof(u64);
}

static void emit_count_with_flags(struct builder *b)
{
    mark_before(b, 0);
    if (b->state & OWN_R11)
        emit_on_slot(b->a, OPCODE_ADD_SMALL, 0, SLOT(log) + counter_of(b));
    else
        emit_beyond_log(b->a, OPCODE_ADD_SMALL, 0, counter_of(b));
    EMIT(b->a, 1);
    b->state |= HAS_COUNTED;
}

/* Brings the thread to the usual state, with its stretch counted. */
static void prepare_edge(struct builder *b)
{
    take_back(b, OWN_R10 | OWN_R11);
    if (b->translation->counts && !(b->state & HAS_COUNTED)) {
        mark_before(b, 0);
        emit_count(b->a, b->edge);
        b->state |= HAS_COUNTED;
    }
    mark_before(b, 0);
}

/* Room in the log */

/* Cold code that leaves the cache before the instruction at hand. */
static u32 add_early_exit(const struct builder *b, u8 state, u32 routine)
{
    struct translation *translation = b->translation;
    struct assembler *a = &translation->cold.code;
    u32 place = assembler_place(a);
    lane_mark(&translation->cold, site_before(b, state));
    if (state & SAVED_RCX)
        emit_on_scratch(b->translation, a, OPCODE_LOAD, RCX, SCRATCH_RCX);
    if (b->index) {
        u32 edge = add_edge(b);
        describe_edge(b, edge, NULL);
        emit_edge_number(a, edge);
        add_way_out(b, b->plan->start + b->offset);
    } else {
        emit_address(b, a, R10, b->plan->start);
        emit_jump(a, routine);
    }
    return place;
}

/* Perfloom's processor was the last to read the log, and fetching each line back only when it is
 * needed can triple the time. */
static void emit_prefetch(struct assembler *a)
{
    EMIT(a, REX | REX_B, 0x0f, 0x0d, 0x8b); /* prefetchw [r11 + ...] */
    emit_u32(a, PREFETCH_DISTANCE);
}

static void emit_room_check_with_flags(struct builder *b)
{
    take_back(b, OWN_R10 | OWN_R11);
    mark_before(b, 0);
    emit_prefetch(b->a);
    emit_on_slot(b->a, OPCODE_COMPARE, R11, SLOT(limit));
    EMIT(b->a, 0x0f, 0x80 | CONDITION_ABOVE_OR_EQUAL);
    emit_distance(b->a, add_early_exit(b, 0, b->translation->routines.leave));
}

/* Makes rcx zero if the log is full, from the highest byte of how far it is beyond its limit. */
static void emit_room_in_rcx(struct assembler *a)
{
    emit_on_slot32(a, OPCODE_LOAD, RCX, SLOT(negated_limit));
    EMIT(a, REX | REX_X, OPCODE_LEA, 0x0c, 0x19); /* lea ecx, [rcx + r11] */
    EMIT(a, 0x0f, 0xc9, 0x0f, 0xb6, 0xc9);        /* bswap ecx; movzx ecx, cl */
}

/* Where nothing falls through. */
static void land_full(struct builder *b)
{
    if (!b->full)
        return;
    assembler_land(b->a, TAKE(b->full));
    mark_before(b, SAVED_RCX);
    emit_jump(b->a, b->full_place);
}

static void emit_room_check(struct builder *b, bool has_gap_nearby)
{
    struct assembler *a = b->a;
    emit_on_scratch(b->translation, a, OPCODE_STORE, RCX, SCRATCH_RCX);
    mark_before(b, SAVED_RCX);
    emit_room_in_rcx(a);
    b->full = emit_skip(a, OPCODE_JRCXZ);
    b->full_place = add_early_exit(b, SAVED_RCX, b->translation->routines.leave);
    if (!has_gap_nearby) {
        u8 *over = emit_skip(a, OPCODE_SHORT_JUMP);
        land_full(b);
        assembler_land(a, over);
    }
    emit_on_scratch(b->translation, a, OPCODE_LOAD, RCX, SCRATCH_RCX);
    mark_before(b, 0);
}

/* The last instruction of [first, end) that overwrites the flags, and best one that cannot fault.
 */
static size_t find_spent_flags(const struct fragment_plan *plan, size_t first, size_t end)
{
    size_t found = NOWHERE, offset = 0;
    bool can_fault = true;
    for (size_t i = 0; i < end; offset += plan->forms[i++].length) {
        const struct instruction_form *form = &plan->forms[i];
        if (i < first || !form->overwrites_flags)
            continue;
        bool has_memory = form->modrm_at && plan->bytes[offset + form->modrm_at] < 0xc0;
        if (can_fault || !has_memory) {
            found = i;
            can_fault = has_memory;
        }
    }
    return found;
}

static bool stays_ahead_in_page(const struct fragment_plan *plan, u64 to)
{
    return to > plan->start && (to ^ plan->start) < PAGE;
}

static size_t choose_room_check(const struct fragment_plan *plan)
{
    size_t exit = 0;
    for (const struct instruction_form *form = plan->forms; exit < plan->count; exit++, form++)
        if (form->branch != BRANCH_NONE &&
            (form->branch > BRANCH_CALL || !stays_ahead_in_page(plan, form->operand)))
            break;
    u8 last = plan->forms[plan->count - 1].branch;
    bool falls = last == BRANCH_NONE || last == BRANCH_CONDITIONAL;
    if (exit == plan->count && (!falls || stays_ahead_in_page(plan, plan->start + plan->size)))
        return NOWHERE;
    if (plan->forms[0].kind == FORM_SYSCALL)
        return 0;
    return MIN(find_spent_flags(plan, 0, exit), exit);
}

/* Branches */

static u64 following(const struct builder *b)
{
    return b->plan->start + b->plan->size;
}

/* The original address goes on the stack, in one store, so that the program sees no difference. */
static void emit_push_return_address(struct builder *b)
{
    if (fits_i32(following(b))) {
        EMIT(b->a, 0x68);
        emit_u32(b->a, (u32)following(b));
        return;
    }
    EMIT(b->a, 0xff, 0x35); /* push [rip + ...] */
    b->return_address_place = assembler_place(b->a);
    emit_u32(b->a, 0);
}

/* What the last branch has put off, where nothing falls through. */
static void fill_gap(struct builder *b)
{
    struct assembler *a = b->a;
    land_full(b);
    if (!b->return_address_place)
        return;
    a->next = a->start + align_up(assembler_place(a), sizeof(u64));
    u32 distance = assembler_place(a) - (b->return_address_place + 4);
    memcpy(a->start + b->return_address_place, &distance, sizeof distance);
    note_address(b, assembler_place(a), following(b));
    emit_u64(a, following(b));
}

/* Into r10. */
static void emit_load_target(struct builder *b, const struct instruction_form *form)
{
    struct assembler *a = b->a;
    const u8 *modrm = b->plan->bytes + b->offset + form->modrm_at;
    lend(b, form->uses);
    b->state &= ~OWN_R10; /* the context has it too */
    mark_before(b, 0);
    if (form->is_rip_relative)
        emit_address(b, a, R10, form->operand);
    if (form->has_fs)
        EMIT(a, 0x64);
    if (form->has_address_size)
        EMIT(a, 0x67);
    if (form->is_rip_relative) {
        EMIT(a, REX_W | REX_R | REX_B, OPCODE_LOAD, 0x12); /* mov r10, [r10] */
    } else {
        EMIT(a, REX_W | REX_R | (form->rex & 3), OPCODE_LOAD, (*modrm & 0xc7) | 0x10);
        emit_bytes(a, modrm + 1, form->length - form->modrm_at - 1U);
    }
    b->state |= HAS_BEGUN;
    take_back(b, OWN_R11);
}

/* The target is in r10. Its low 16 bits pick a chain of landings. */
static void emit_look_up(struct builder *b)
{
    struct assembler *a = b->a;
    mark(b, (struct site){.kind = SITE_TARGET_IN_R10});
    emit_on_scratch(b->translation, a, OPCODE_STORE, RCX, SCRATCH_RCX);
    emit_on_scratch(b->translation, a, OPCODE_STORE, R10,
                    translation_target_scratch(b->translation));
    mark(b, (struct site){.kind = SITE_TARGET_SCRATCH, .state = SAVED_RCX});
    if (b->translation->counts_targets) {
        bool is_own = translation_counts_target_of(b->translation, b->edge);
        emit_constant(a, RCX, landing_salt(is_own ? b->edge : 0));
        EMIT(a, REX_W | REX_R | REX_X, OPCODE_LEA, 0x14, 0x11); /* lea r10, [rcx + r10] */
        emit_on_scratch(b->translation, a, OPCODE_STORE, R10, SCRATCH_KEY);
    }
    EMIT(a, REX | REX_B, 0x0f, 0xb7, 0xca);   /* movzx ecx, r10w */
    EMIT(a, REX_W | REX_R, OPCODE_LEA, 0x15); /* lea r10, [the start of the code] */
    emit_distance(a, 0);
    EMIT(a, REX | REX_B, OPCODE_LOAD, 0x8c, 0x8a); /* mov ecx, [r10 + 4 * rcx + the table] */
    emit_u32(a, (u32)FRONT(lookup));
    EMIT(a, REX_W | REX_X, OPCODE_LEA, 0x0c, 0x11); /* lea rcx, [rcx + r10] */
    EMIT(a, 0xff, 0xe1);                            /* jmp rcx */
}

/* A real call, so that the processor predicts the return. What it pushes is filed under the
 * original return address, which takes its place. The code there checks that it is the right one.
 */
static void emit_call(struct builder *b, const struct instruction_form *form)
{
    struct assembler *a = b->a;
    struct site returning = {.kind = SITE_RETURNING, .state = SAVED_RCX};
    struct site calling = {.kind = SITE_CALLING, .subject = b->edge};
    mark_before(b, 0);
    b->state &= ~HAS_BEGUN;
    EMIT(a, 0xe8, 0, 0, 0, 0);
    u8 *returned = a->next;
    mark(b, returning);
    EMIT(a, REX_W | REX_R, OPCODE_STORE, 0x54, 0x24, 0xf8); /* mov [rsp - 8], r10 */
    note_address(b, assembler_place(a) + 2, following(b));
    u8 *expected = emit_skip_if_target(a, following(b));
    emit_jump(a, b->translation->routines.look_up);

    returned[-4] = (u8)(a->next - returned);
    mark(b, calling);
    emit_on_slot32(a, 0x8f, 0, SLOT(returns) + following(b) % RETURN_SLOTS * sizeof(u64)); /* pop */
    calling.offset = sizeof(u64);
    mark(b, calling);
    emit_push_return_address(b);
    if (form->branch == BRANCH_CALL) {
        calling.offset = 0;
        mark(b, calling);
        link_jump(b, form->operand);
    } else {
        emit_look_up(b);
    }
    fill_gap(b);

    assembler_land(a, expected);
    mark(b, returning);
    emit_on_scratch(b->translation, a, OPCODE_LOAD, RCX, SCRATCH_RCX);
    link_jump(b, following(b));
}

/* It only finds out where the code is, and will never return. */
static void emit_call_of_next(struct builder *b)
{
    emit_push_return_address(b);
    mark(b, (struct site){.kind = SITE_CALLING, .subject = b->edge});
    link_jump(b, following(b));
    fill_gap(b);
}

static void emit_return(struct builder *b, const struct instruction_form *form)
{
    struct assembler *a = b->a;
    EMIT(a, REX_W | REX_R, OPCODE_LOAD, 0x14, 0x24); /* mov r10, [rsp] */
    mark_before(b, HAS_BEGUN);
    if (form->popped) {
        EMIT(a, REX_W, OPCODE_LEA, 0xa4, 0x24); /* lea rsp, [rsp + ...] */
        emit_u32(a, 8U + form->popped);
        emit_look_up(b);
        return;
    }
    emit_on_scratch(b->translation, a, OPCODE_STORE, RCX, SCRATCH_RCX);
    mark_before(b, HAS_BEGUN | SAVED_RCX);
    EMIT(a, REX | REX_B, 0x0f, 0xb6, 0xca);        /* movzx ecx, r10b */
    EMIT(a, 0x65, REX_W, OPCODE_LOAD, 0x0c, 0xcd); /* mov rcx, gs:[returns + 8 * rcx] */
    emit_u32(a, SLOT(returns));
    EMIT(a, REX_W, OPCODE_STORE, 0x0c, 0x24); /* mov [rsp], rcx */
    mark(b, (struct site){.kind = SITE_RETURNING, .offset = sizeof(u64), .state = SAVED_RCX});
    EMIT(a, 0xc3);
}

static void emit_conditional(struct builder *b, const struct instruction_form *form)
{
    struct assembler *a = b->a;
    if (form->opcode < 0xe0) {
        u32 place = emit_link(a, 0x0f, 0x80 | (form->opcode & 0x0f));
        add_link(b, place, form->operand);
        return;
    }
    /* loop and jrcxz have only a short form, and no opposite. */
    if (form->has_address_size)
        EMIT(a, 0x67);
    u8 *taken = emit_skip(a, form->opcode);
    mark(b, (struct site){.kind = SITE_BEFORE,
                          .subject = b->fragment,
                          .offset = (u8)(b->offset + form->length)});
    u8 *not_taken = emit_skip(a, OPCODE_SHORT_JUMP);
    assembler_land(a, taken);
    mark(b, (struct site){.kind = SITE_JUMPING, .subject = b->edge});
    link_jump(b, form->operand);
    assembler_land(a, not_taken);
}

static void emit_branch(struct builder *b, const struct instruction_form *form)
{
    bool is_indirect = form->branch > BRANCH_CALL;
    if (is_indirect && b->translation->counts) /* in case it has to be undone */
        emit_edge_number(b->a, b->edge);
    if (form->branch == BRANCH_INDIRECT_CALL || form->branch == BRANCH_INDIRECT_JUMP)
        emit_load_target(b, form);
    switch (form->branch) {
    case BRANCH_CONDITIONAL:
        emit_conditional(b, form);
        break;
    case BRANCH_JUMP:
        link_jump(b, form->operand);
        break;
    case BRANCH_INDIRECT_JUMP:
        b->state &= ~HAS_BEGUN;
        emit_look_up(b);
        break;
    case BRANCH_RETURN:
        emit_return(b, form);
        break;
    default:
        if (!is_indirect && form->operand == following(b))
            emit_call_of_next(b);
        else
            emit_call(b, form);
    }
    land_full(b);
}

/* System calls */

static u8 *emit_skip_if_slot_is(struct assembler *a, u32 slot, u8 value)
{
    emit_on_slot32(a, OPCODE_LOAD, RCX, slot);
    EMIT(a, OPCODE_LEA, 0x49, (u8)-value); /* lea ecx, [rcx - value] */
    return emit_skip(a, OPCODE_JRCXZ);
}

/* Leaves the cache if perfloom watches the call. */
static void emit_call_handling(struct builder *b)
{
    struct assembler *a = b->a;
    mark_before(b, 0);
    emit_on_scratch(b->translation, a, OPCODE_STORE, RCX, SCRATCH_RCX);
    b->state |= SAVED_RCX;
    mark_before(b, 0);
    EMIT(a, 0x0f, 0xb7, 0xc8);                /* movzx ecx, ax */
    EMIT(a, REX_W | REX_R, OPCODE_LEA, 0x15); /* lea r10, [the table] */
    emit_distance(a, (u32)FRONT(handlings));
    EMIT(a, REX | REX_R | REX_B, 0x0f, 0xb6, 0x14, 0x0a); /* movzx r10d, byte [r10 + rcx] */
    emit_on_slot32(a, OPCODE_LOAD, RCX, SLOT(permit));
    EMIT(a, REX | REX_X, OPCODE_LEA, 0x0c, 0x11); /* lea ecx, [rcx + r10] */
    emit_on_slot32(a, OPCODE_STORE, RCX, SLOT(handling));
    u8 *watched = emit_skip(a, OPCODE_JRCXZ), *made = emit_skip(a, OPCODE_SHORT_JUMP);
    assembler_land(a, watched);
    emit_jump(a, add_early_exit(b, SAVED_RCX, b->translation->routines.leave));
    assembler_land(a, made);
}

/* Reports the call if that is due, if a signal may have cut it short, or if perfloom has gone. */
static void emit_call_report(struct builder *b)
{
    enum { ERROR_INTERRUPTED = 4 };
    struct assembler *a = b->a;
    u8 *reports[4];
    EMIT(a, OPCODE_LEA, 0x48, ERROR_INTERRUPTED); /* lea ecx, [rax + EINTR] */
    reports[0] = emit_skip(a, OPCODE_JRCXZ);
    reports[1] = emit_skip_if_slot_is(a, SLOT(handling), HANDLING_REPORTED);
    reports[2] = emit_skip_if_slot_is(a, SLOT(is_quiet), false);
    EMIT(a, OPCODE_LOAD, 0x0d); /* mov ecx, [the lifeline] */
    emit_distance(a, (u32)FRONT(notices.lifeline));
    EMIT(a, OPCODE_LEA, 0x0c, 0x8d, 0, 0, 0, 0); /* lea ecx, [4 * rcx] */
    reports[3] = emit_skip(a, OPCODE_JRCXZ);
    u8 *quiet = emit_skip(a, OPCODE_SHORT_JUMP);
    for (size_t i = 0; i < COUNT_OF(reports); i++)
        assembler_land(a, reports[i]);
    emit_address(b, a, RCX, following(b));
    emit_jump(a, add_way_out(b, following(b)));
    assembler_land(a, quiet);
    emit_on_slot(a, OPCODE_STORE_CONSTANT, 0, SLOT(call));
    emit_u32(a, (u32)NO_SYSTEM_CALL);
    emit_address(b, a, RCX, following(b));
}

static void emit_system_call(struct builder *b)
{
    struct assembler *a = b->a;
    emit_call_handling(b);
    prepare_edge(b);
    emit_restore(a, R10, SLOT(calls));
    EMIT(a, REX_W | REX_R | REX_B, OPCODE_LEA, 0x52, 1); /* lea r10, [r10 + 1] */
    emit_save(a, R10, SLOT(calls));
    emit_save(a, RAX, SLOT(call));
    emit_save(a, R11, SLOT(position));
    emit_restore(a, R10, SLOT(r10));
    mark_before(b, LOST_R11); /* if the kernel has made the call once already */
    EMIT(a, 0x0f, 0x05);
    mark(b, (struct site){.kind = SITE_CALLED_KERNEL, .subject = b->edge, .state = OWN_R11});
    emit_save(a, R11, SLOT(r11));
    emit_restore(a, R11, SLOT(position));
    mark(b, (struct site){.kind = SITE_CALLED_KERNEL, .subject = b->edge});
    emit_call_report(b);
    link_jump(b, following(b));
}

/* Checking the original: crc32 is the one way to compare many bytes that leaves the flags alone. */

bool fragment_checks_are_supported(void)
{
    return __builtin_cpu_supports("sse4.2");
}

__attribute__((target("sse4.2"))) static u32 sum_of(const u8 *bytes, size_t size)
{
    u32 sum = 0;
    for (size_t i = 0; i < size; i++)
        sum = __builtin_ia32_crc32qi(sum, bytes[i]);
    return sum;
}

/* crc32 rcx, [r10 + offset] */
static void emit_sum(struct assembler *a, size_t offset, size_t size)
{
    if (size == 2)
        EMIT(a, 0x66);
    EMIT(a, 0xf2, (size == 8 ? REX_W : REX) | REX_B, 0x0f, 0x38, size == 1 ? 0xf0 : 0xf1, 0x4a,
         (u8)offset);
}

static void emit_check(struct builder *b)
{
    struct assembler *a = b->a;
    size_t size = b->plan->size;
    emit_on_scratch(b->translation, a, OPCODE_STORE, RCX, SCRATCH_RCX);
    mark(b, (struct site){.kind = SITE_CHECK, .subject = b->fragment, .state = SAVED_RCX});
    emit_address(b, a, R10, b->plan->start + CHECK_BIAS);
    emit_constant(a, RCX, 0);
    for (size_t done = 0, step; done < size;
         done += step) { /* no byte beyond the fragment is read */
        for (step = 8; step > size - done || (b->plan->start + done) % step;)
            step /= 2;
        emit_sum(a, done - CHECK_BIAS, step);
        b->check_steps++;
    }
    EMIT(a, OPCODE_LEA, 0x89); /* lea ecx, [rcx - sum] */
    emit_u32(a, -sum_of(b->plan->bytes, size));
    u8 *same = emit_skip(a, OPCODE_JRCXZ);
    emit_jump(a, add_early_exit(b, SAVED_RCX, b->translation->routines.leave_stale));
    u32 full = assembler_place(a);
    if (b->plan->minds_room)
        emit_jump(a, add_early_exit(b, SAVED_RCX, b->translation->routines.leave));
    assembler_land(a, same);
    if (b->plan->minds_room) {
        emit_prefetch(a);
        emit_room_in_rcx(a);
        emit_short_back(a, OPCODE_JRCXZ, full);
    }
    emit_on_scratch(b->translation, a, OPCODE_LOAD, RCX, SCRATCH_RCX);
}

/* Fragments */

static void begin_stretch(struct builder *b)
{
    b->edge = add_edge(b);
    b->state = 0;
    if (b->translation->counts) {
        size_t end = b->index;
        while (end < b->plan->count && b->plan->forms[end].branch == BRANCH_NONE)
            end++;
        b->count_at = find_spent_flags(b->plan, b->index, end);
        b->is_copying = false;
    } else {
        mark_before(b, 0);
        emit_edge_number(b->a, b->edge);
    }
}

static void emit_plain(struct builder *b, const struct instruction_form *form)
{
    if (b->index == b->room_at)
        emit_room_check_with_flags(b);
    lend(b, form->uses);
    if (b->index == b->count_at)
        emit_count_with_flags(b);
    b->changed |= form->changes;
    if (form->is_rip_relative)
        copy_rip_relative(b, form);
    else
        copy(b, form);
}

/* `form` is NULL at the end of a fragment that falls through. */
static void end_stretch(struct builder *b, const struct instruction_form *form)
{
    describe_edge(b, b->edge, form);
    if (b->index == b->room_at) {
        prepare_edge(b);
        emit_room_check(b, form && form->branch >= BRANCH_CALL && form->branch < BRANCH_NONE &&
                               !form->uses);
    }
    if (form && form->kind == FORM_SYSCALL) {
        emit_system_call(b);
        return;
    }
    prepare_edge(b);
    if (form)
        emit_branch(b, form);
    else
        link_jump(b, following(b));
}

void fragment_write(struct translation *translation, const struct fragment_plan *plan)
{
    bool looks_later = !translation->counts && !plan->minds_room;
    struct builder b = {.translation = translation,
                        .a = &translation->hot.code,
                        .plan = plan,
                        .fragment = (u32)translation->fragments.count,
                        .count_at = NOWHERE,
                        .room_at = looks_later ? choose_room_check(plan) : NOWHERE};
    struct fragment *fragment = &translation->fragments.items[translation->fragments.count++];
    *fragment = (struct fragment){.start = plan->start,
                                  .place = assembler_place(b.a),
                                  .first_edge = (u32)translation->edges.count,
                                  .first_address = (u32)translation->addresses.count,
                                  .size = (u8)plan->size,
                                  .stays_in_mapping = !plan->is_checked,
                                  .is_checked = plan->is_checked,
                                  .is_system_call = plan->forms[0].kind == FORM_SYSCALL};
    if (!translation->counts) {
        mark(&b, (struct site){.kind = SITE_ENTRY, .subject = b.fragment});
        emit_beyond_log(b.a, OPCODE_LEA, R11, sizeof(u32));
    }
    if (plan->is_checked) {
        mark_before(&b, 0);
        emit_check(&b);
    }
    bool falls_through = true;
    for (begin_stretch(&b); b.index < plan->count;) {
        const struct instruction_form *form = &plan->forms[b.index];
        bool is_plain = form->kind < FORM_BRANCH;
        if (is_plain)
            emit_plain(&b, form);
        else
            end_stretch(&b, form);
        b.index++;
        b.offset += form->length;
        fragment->instruction_ends[b.offset / 64] |= UINT64_C(1) << b.offset % 64;
        falls_through = is_plain || form->branch == BRANCH_CONDITIONAL;
        if (form->branch == BRANCH_CONDITIONAL) {
            b.not_taken++;
            begin_stretch(&b);
        }
    }
    if (falls_through)
        end_stretch(&b, NULL);
    fragment->edge_count = (u8)(translation->edges.count - fragment->first_edge);
}
