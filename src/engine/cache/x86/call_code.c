#include "engine/cache/x86/call_code.h"

#include "engine/cache/call_effects.h"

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
    builder_mark_before(b, 0);
    emit_on_scratch(b->translation, a, OPCODE_STORE, RCX, SCRATCH_RCX);
    b->state |= SAVED_RCX;
    builder_mark_before(b, 0);
    EMIT(a, 0x0f, 0xb7, 0xc8);                /* movzx ecx, ax */
    EMIT(a, REX_W | REX_R, OPCODE_LEA, 0x15); /* lea r10, [the table] */
    emit_distance(a, (u32)FRONT(handlings));
    EMIT(a, REX | REX_R | REX_B, 0x0f, 0xb6, 0x14, 0x0a); /* movzx r10d, byte [r10 + rcx] */
    emit_on_slot32(a, OPCODE_LOAD, RCX, SLOT(permit));
    EMIT(a, REX | REX_X, OPCODE_LEA, 0x0c, 0x11); /* lea ecx, [rcx + r10] */
    emit_on_slot32(a, OPCODE_STORE, RCX, SLOT(handling));
    u8 *watched = emit_skip(a, OPCODE_JRCXZ), *made = emit_skip(a, OPCODE_SHORT_JUMP);
    assembler_land(a, watched);
    emit_jump(a, builder_add_early_exit(b, SAVED_RCX, b->translation->routines.leave));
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
    emit_address(b, a, RCX, builder_following(b));
    emit_jump(a, builder_add_way_out(b, builder_following(b)));
    assembler_land(a, quiet);
    emit_on_slot(a, OPCODE_STORE_CONSTANT, 0, SLOT(call));
    emit_u32(a, (u32)NO_SYSTEM_CALL);
    emit_address(b, a, RCX, builder_following(b));
}

void emit_system_call(struct builder *b)
{
    struct assembler *a = b->a;
    emit_call_handling(b);
    builder_prepare_edge(b);
    emit_restore(a, R10, SLOT(calls));
    EMIT(a, REX_W | REX_R | REX_B, OPCODE_LEA, 0x52, 1); /* lea r10, [r10 + 1] */
    emit_save(a, R10, SLOT(calls));
    emit_save(a, RAX, SLOT(call));
    emit_save(a, R11, SLOT(position));
    emit_restore(a, R10, SLOT(r10));
    builder_mark_before(b, LOST_R11); /* if the kernel has made the call once already */
    EMIT(a, 0x0f, 0x05);
    builder_mark(b,
                 (struct site){.kind = SITE_CALLED_KERNEL, .subject = b->edge, .state = OWN_R11});
    emit_save(a, R11, SLOT(r11));
    emit_restore(a, R11, SLOT(position));
    builder_mark(b, (struct site){.kind = SITE_CALLED_KERNEL, .subject = b->edge});
    emit_call_report(b);
    builder_link_jump(b, builder_following(b));
}
