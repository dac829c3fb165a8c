#include "engine/replay/process/x86/machine.h"

#include <Zydis/Zydis.h>
#include <cpuid.h>
#include <sched.h>
#include <stdio.h>
#include <x86intrin.h>

#include "base/cursor.h"

enum { WORDS = sizeof(struct registers) / sizeof(u64) };
#define WORD_OF(name) (offsetof(struct registers, name) / sizeof(u64))
enum { RESUME_FLAG = 0x10000, LEGACY_STATE_SIZE = 512, STATE_FEATURES_AT = 464 };
enum { LEAF_OF_FEATURES = 7 };

u64 machine_sum(const struct registers *registers)
{
    const struct registers *r = registers;
    u64 rest[] = {r->rip, r->rsp, r->fs_base, r->gs_base};
    return (u32)hash_pair(hash_bytes(r, offsetof(struct registers, orig_rax)),
                          hash_bytes(rest, sizeof rest));
}

u64 machine_compare(const struct registers *old, const struct registers *new,
                    struct registers *values, size_t *size)
{
    u64 mask = 0;
    *size = 0;
    for (size_t i = 0; i < WORDS; i++) {
        u64 value = load_u64((const u64 *)new + i);
        if (i == WORD_OF(orig_rax) ||
            (i != WORD_OF(eflags) && value == load_u64((const u64 *)old + i)))
            continue;
        mask |= UINT64_C(1) << i;
        memcpy((u8 *)values + *size, &value, sizeof value);
        *size += sizeof value;
    }
    return mask;
}

bool machine_apply(struct registers *registers, u64 mask, struct bytes values)
{
    struct cursor cursor = cursor_over(values, 0);
    for (size_t i = 0; i < WORDS; i++)
        if (mask >> i & 1)
            cursor_read(&cursor, (u64 *)registers + i, sizeof(u64));
    registers_forget_call(registers);
    return !cursor.failed && !cursor_left(&cursor) && !(mask >> WORDS);
}

void machine_finish_call(struct registers *registers, i64 result)
{
    registers->orig_rax = registers->rax;
    registers->rax = (u64)result;
    registers->rcx = registers->rip += SYSCALL_SIZE;
    registers->r11 = registers->eflags &= ~(u64)RESUME_FLAG;
}

void machine_rewind_call(struct registers *registers, u64 number)
{
    registers->rax = number;
    registers->rip -= SYSCALL_SIZE;
    registers_forget_call(registers);
}

struct system_call machine_foreign_write(const struct registers *registers)
{
    enum { FOREIGN_WRITE = 4 };
    const struct registers *r = registers;
    u32 number = (u32)(registers_will_restart(r) ? r->orig_rax : r->rax);
    return (struct system_call){number == FOREIGN_WRITE ? CALL_WRITE : NO_SYSTEM_CALL,
                                {(u32)r->rbx, (u32)r->rcx, (u32)r->rdx},
                                0};
}

struct error *machine_set_vectors(const struct tracee *tracee, struct bytes state)
{
    if (!error_discard(tracee_set_xstate(tracee, state)))
        return NULL;
    AUTO_VEC u8_vec here = {0};
    TRY(tracee_get_xstate(tracee, &here));
    u64 features = load_u64(here.items + STATE_FEATURES_AT);
    memcpy(here.items, state.data, MIN(state.size, here.count));
    features &= load_u64(here.items + LEGACY_STATE_SIZE);
    memcpy(here.items + LEGACY_STATE_SIZE, &features, sizeof features);
    return tracee_set_xstate(tracee, (struct bytes){here.items, here.count});
}

void machine_name(char name[MACHINE_NAME_SIZE])
{
    u32 highest, vendor[3], signature, unused;
    __cpuid(0, highest, vendor[0], vendor[2], vendor[1]);
    __cpuid(1, signature, unused, unused, unused);
    (void)highest;
    snprintf(name, MACHINE_NAME_SIZE, "%.12s family %u model %u", (const char *)vendor,
             (signature >> 8 & 15) + (signature >> 20 & 255),
             (signature >> 4 & 15) | (signature >> 12 & 0xf0));
}

struct error *machine_meet(struct code_view *view, const struct tracee *tracee, u64 address,
                           struct met_instruction *met)
{
    struct code_window window;
    *met = (struct met_instruction){0};
    if (address >> 56)
        return NULL;
    TRY(code_view_read(view, tracee, address, CODE_LIKELY, &window));
    met->is_valid =
        window.size &&
        instruction_form_decode((struct bytes){window.bytes, window.size}, address, &met->form);
    if (!met->is_valid) {
        *met = (struct met_instruction){0};
        return NULL;
    }
    memcpy(met->bytes, window.bytes, met->form.length);
    met->chance = instruction_form_chance(&met->form, met->bytes);
    return NULL;
}

bool machine_stops_at(const struct met_instruction *met, u64 address)
{
    return met->is_valid && (met->chance || met->form.kind > FORM_BRANCH ||
                             instruction_form_ticks(&met->form, address));
}

/* In a virtual machine the instruction is slow, and a C library asks the same many times. */
static void identify(struct registers *r, struct map *identities)
{
    enum { HLE = 1 << 4, RTM = 1 << 11, CACHES = 4, DESCRIPTORS = 2 };
    u32 leaf = (u32)r->rax, part = leaf == DESCRIPTORS ? 0 : (u32)r->rcx, words[4];
    u64 key = (u64)leaf << 32 | part;
    const struct map_entry *low = map_find(identities, key, 0),
                           *high = map_find(identities, key, 1);
    if (low && high) {
        memcpy(words, &low->value, sizeof(u64));
        memcpy(words + 2, &high->value, sizeof(u64));
    } else {
        __cpuid_count(leaf, part, words[0], words[1], words[2], words[3]);
        for (u64 half = 0; half < 2 && (leaf == CACHES || leaf == DESCRIPTORS); half++)
            error_free(map_set(identities, key, half, load_u64(words + 2 * half)));
    }
    if (leaf == LEAF_OF_FEATURES && !part)
        words[1] &= ~(u32)(HLE | RTM);
    r->rax = words[0];
    r->rbx = words[1];
    r->rcx = words[2];
    r->rdx = words[3];
}

bool machine_identifies_alike(const struct registers *registers, pid_t tid)
{
    cpu_set_t allowed;
    return (u32)registers->rax == LEAF_OF_FEATURES ||
           sched_getaffinity(tid, sizeof allowed, &allowed) != 0 ||
           CPU_ISSET(sched_getcpu(), &allowed);
}

bool machine_emulate(const struct met_instruction *met, bool may_read_time,
                     struct registers *registers, struct map *identities)
{
    const struct instruction_form *form = &met->form;
    if (met->chance == CHANCE_IDENTITY && identities) {
        identify(registers, identities);
    } else if (met->chance == CHANCE_TIME && may_read_time) {
        u64 now = __rdtsc();
        registers->rax = (u32)now;
        registers->rdx = now >> 32;
    } else if (met->is_valid && form->length == 6 && load_u16(met->bytes) == 0xf8c7) { /* xbegin */
        registers->rax = 0;
        registers->rip += (u64)(i64)(i32)load_u32(met->bytes + 2);
    } else {
        return false;
    }
    registers->rip += form->length;
    return true;
}

static u64 value_of(ZydisRegister name, struct registers registers, u64 following)
{
    if (name == ZYDIS_REGISTER_RIP || name == ZYDIS_REGISTER_EIP)
        return following;
    return name == ZYDIS_REGISTER_NONE
               ? 0
               : *registers_at(&registers, (unsigned)ZydisRegisterGetId(name));
}

static u64 state_size(u64 features)
{
    /* Where the standard form of each part ends; the compact form is no longer. */
    enum { VECTORS = 0x2ff, VECTORS_END = 2696, ALL_END = 11008 };
    u32 low, high;
    __asm__("xgetbv" : "=a"(low), "=d"(high) : "c"(0));
    return features & low & ~(u64)VECTORS ? ALL_END : VECTORS_END;
}

static bool decode_fully(const struct met_instruction *met, ZydisDecodedInstruction *decoded,
                         ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT])
{
    ZydisDecoder decoder;
    ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    return ZYAN_SUCCESS(
        ZydisDecoderDecodeFull(&decoder, met->bytes, met->form.length, decoded, operands));
}

static u64 address_of(const ZydisDecodedOperandMem *memory, const struct met_instruction *met,
                      const struct registers *registers)
{
    u64 following = registers->rip + met->form.length;
    u64 address = value_of(memory->base, *registers, following) +
                  value_of(memory->index, *registers, following) * memory->scale +
                  (u64)memory->disp.value;
    if (met->form.has_address_size)
        address = (u32)address;
    address += memory->segment == ZYDIS_REGISTER_FS ? registers->fs_base : 0;
    return address + (memory->segment == ZYDIS_REGISTER_GS ? registers->gs_base : 0);
}

static bool writes_beside_operand(ZydisMnemonic mnemonic)
{
    return mnemonic == ZYDIS_MNEMONIC_BTC || mnemonic == ZYDIS_MNEMONIC_BTR ||
           mnemonic == ZYDIS_MNEMONIC_BTS || mnemonic == ZYDIS_MNEMONIC_POP ||
           mnemonic == ZYDIS_MNEMONIC_ENTER;
}

/* Some of the other extensions write where no operand says. */
static bool is_everyday(const ZydisDecodedInstruction *decoded)
{
    switch (decoded->meta.isa_ext) {
    case ZYDIS_ISA_EXT_BASE:
    case ZYDIS_ISA_EXT_LONGMODE:
    case ZYDIS_ISA_EXT_X87:
    case ZYDIS_ISA_EXT_SSE:
    case ZYDIS_ISA_EXT_SSE2:
    case ZYDIS_ISA_EXT_SSE3:
    case ZYDIS_ISA_EXT_SSSE3:
    case ZYDIS_ISA_EXT_SSE4:
    case ZYDIS_ISA_EXT_AVX:
    case ZYDIS_ISA_EXT_AVX2:
    case ZYDIS_ISA_EXT_AVX512EVEX:
    case ZYDIS_ISA_EXT_AVX512VEX:
    case ZYDIS_ISA_EXT_FMA:
    case ZYDIS_ISA_EXT_BMI1:
    case ZYDIS_ISA_EXT_BMI2:
        return true;
    default:
        return decoded->mnemonic == ZYDIS_MNEMONIC_ENDBR64;
    }
}

bool machine_find_written(const struct met_instruction *met, const struct registers *registers,
                          struct memory_range *written)
{
    ZydisDecodedInstruction decoded;
    ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
    *written = (struct memory_range){0};
    if (!met->is_valid || met->chance || met->form.kind > FORM_BRANCH ||
        instruction_form_repeats(&met->form) || !decode_fully(met, &decoded, operands) ||
        !is_everyday(&decoded))
        return false;
    for (const ZydisDecodedOperand *o = operands; o < operands + decoded.operand_count; o++) {
        if (o->type != ZYDIS_OPERAND_TYPE_MEMORY || !(o->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE))
            continue;
        u64 size = o->size / 8U;
        if (written->size || o->mem.type != ZYDIS_MEMOP_TYPE_MEM || !size ||
            size > MACHINE_MOST_WRITTEN || writes_beside_operand(decoded.mnemonic))
            return false;
        bool pushes =
            o->visibility == ZYDIS_OPERAND_VISIBILITY_HIDDEN && o->mem.segment == ZYDIS_REGISTER_SS;
        *written = (struct memory_range){
            pushes ? registers->rsp - size : address_of(&o->mem, met, registers), size};
    }
    return true;
}

struct memory_range machine_stored(const struct met_instruction *met,
                                   const struct registers *registers)
{
    ZydisDecodedInstruction decoded;
    ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
    if (met->chance < CHANCE_SMALL_STORE || !decode_fully(met, &decoded, operands) ||
        operands->type != ZYDIS_OPERAND_TYPE_MEMORY)
        return (struct memory_range){0};
    u64 address = address_of(&operands->mem, met, registers);
    u64 size = operands->size / 8U;
    return (struct memory_range){address,
                                 size > LEGACY_STATE_SIZE ? state_size(registers->rax) : size};
}

struct memory_range machine_signal_frame(const struct process_files *files,
                                         const struct registers *registers)
{
    enum { STATE_POINTER_AT = 232, SIZE_AT = STATE_FEATURES_AT + 4, MOST = 1 << 16 };
    u64 state = 0;
    u32 size = 0;
    process_files_read(files, registers->rsp + STATE_POINTER_AT, &state, sizeof state);
    process_files_read(files, state + SIZE_AT, &size, sizeof size);
    u64 whole = state + MAX(size, LEGACY_STATE_SIZE) - registers->rsp;
    return (struct memory_range){registers->rsp, MIN(whole, MOST)};
}
