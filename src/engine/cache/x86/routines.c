#include "engine/cache/x86/routines.h"

enum { SITE_COUNT = 8, TAIL_SIZE = 16, ARCH_SET_GS_BASE = 0x1001 };
enum { SAVED_ALL = SAVED_RAX | SAVED_RCX | SAVED_RDX_R11 };

static void mark(struct translation *translation, enum site_kind kind, u8 saved)
{
    translation_mark(translation, (struct site){.kind = kind, .saved = saved});
}

static void emit_clear_answer(struct assembler *a)
{
    emit_on_slot(a, OPCODE_STORE_CONSTANT, 0, SLOT(answer));
    emit_u32(a, 0);
}

static void emit_time_stamp(struct assembler *a, u32 slot)
{
    EMIT(a, 0x0f, 0x31); /* rdtsc */
    emit_on_slot32(a, OPCODE_STORE, RAX, slot);
}

static void emit_system_call(struct assembler *a, u32 number)
{
    EMIT(a, 0xb8); /* mov eax, number */
    emit_u32(a, number);
    EMIT(a, 0x0f, 0x05);
}

/* Returns the branch that is taken when patience runs out. */
static u8 *emit_ask(struct assembler *a)
{
    emit_time_stamp(a, SLOT(left_at));
    emit_clear_answer(a);
    emit_on_slot32(a, OPCODE_LOAD, RAX, SLOT(patience));
    emit_on_slot32(a, OPCODE_STORE_CONSTANT, 0, SLOT(is_asking));
    emit_u32(a, 1);
    u32 poll = assembler_place(a);
    EMIT(a, 0x89, 0xc1); /* mov ecx, eax */
    u8 *impatient = emit_skip(a, OPCODE_JRCXZ);
    EMIT(a, 0x8d, 0x40, 0xff); /* lea eax, [rax - 1] */
    EMIT(a, 0xf3, 0x90);       /* pause */
    emit_restore(a, RCX, SLOT(answer));
    emit_short_back(a, OPCODE_JRCXZ, poll);
    EMIT(a, 0xff, 0xe1); /* jmp rcx */
    return impatient;
}

/* Once gs is the program's again the context is reached through rdx, and at last by the context's
 * own tail, which knows its address. */
static void emit_abandoned(struct assembler *a)
{
    static const struct {
        u8 reg, slot;
    } borrowed[] = {
        {RAX, SLOT(rax)}, {RCX, SLOT(rcx)}, {R11, SLOT(r11)}, {RSI, SLOT(rsi)}, {RDI, SLOT(rdi)}};
    emit_save(a, RSI, SLOT(rsi));
    emit_save(a, RDI, SLOT(rdi));
    emit_restore(a, RDX, SLOT(self));
    emit_constant(a, RDI, ARCH_SET_GS_BASE);
    emit_restore(a, RSI, SLOT(gs_base));
    emit_system_call(a, CALL_ARCH_PRCTL);
    for (size_t i = 0; i < COUNT_OF(borrowed); i++) /* mov reg, [rdx + slot] */
        EMIT(a, 0x48 | (borrowed[i].reg >> 3) << 2, OPCODE_LOAD, 0x42 | (borrowed[i].reg & 7) << 3,
             borrowed[i].slot);
    EMIT(a, 0xff, 0xa2); /* jmp [rdx + tail] */
    emit_u32(a, SLOT(tail));
}

static void emit_leave(struct translation *translation)
{
    struct assembler *a = &translation->code;
    translation->routines.leave = assembler_place(a);
    mark(translation, SITE_TARGET_SAVED, SAVED_RAX | SAVED_RCX);
    emit_save(a, RDX, SLOT(rdx));
    emit_save(a, R11, SLOT(r11));
    mark(translation, SITE_TARGET_SAVED, SAVED_ALL);
    u8 *impatient = emit_ask(a);
    translation->routines.stop = assembler_place(a);
    emit_clear_answer(a);
    assembler_land(a, impatient);
    emit_system_call(a, CALL_GETPID);
    emit_restore(a, RCX, SLOT(answer));
    u8 *unanswered = emit_skip(a, OPCODE_JRCXZ);
    EMIT(a, 0xff, 0xe1); /* jmp rcx */
    assembler_land(a, unanswered);
    emit_abandoned(a);
}

static void emit_resume(struct translation *translation)
{
    struct assembler *a = &translation->code;
    translation->routines.resume = assembler_place(a);
    emit_time_stamp(a, SLOT(entered_at));
    emit_restore(a, RAX, SLOT(rax));
    emit_restore(a, RDX, SLOT(rdx));
    emit_restore(a, R11, SLOT(r11));
    emit_on_slot32(a, 0xff, 4, SLOT(next)); /* jmp */
}

struct error *routines_write(struct translation *translation, const struct cache_memory *memory)
{
    TRY(vec_reserve(&translation->sites, SITE_COUNT));
    struct assembler *a = &translation->code;
    emit_leave(translation); /* first, since an empty slot of the lookup table leads to place 0 */
    emit_resume(translation);
    translation->routines.leave_to_rcx = assembler_place(a);
    mark(translation, SITE_TARGET_IN_RCX, SAVED_RCX);
    emit_save(a, RCX, SLOT(target));
    emit_save(a, RAX, SLOT(rax));
    emit_jump(a, translation->routines.leave);
    translation->routines.tails = assembler_place(a);
    a->next += memory->size.contexts * TAIL_SIZE;
    return NULL;
}

void routines_prepare_context(const struct translation *translation,
                              const struct cache_memory *memory, size_t index)
{
    struct context *context = cache_memory_context(memory, index);
    struct assembler a = translation->code;
    a.next = a.start + translation->routines.tails + index * TAIL_SIZE;
    context->self = cache_memory_address(memory, context);
    context->tail = cache_memory_address(memory, a.next);
    u32 place = (u32)((u8 *)context - a.start);
    EMIT(&a, 0x48, OPCODE_LOAD, 0x15); /* mov rdx, [rip + ...] */
    emit_distance(&a, place + SLOT(rdx));
    EMIT(&a, 0xff, 0x25); /* jmp [rip + ...] */
    emit_distance(&a, place + SLOT(target));
}
