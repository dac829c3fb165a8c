/* The few x86-64 instructions that the cache adds to a program. None of them changes the flags. */
#pragma once

#include "engine/cache/cache_memory.h"

enum { RAX, RCX, RDX, RBX, RSP, RBP, RSI, RDI, R11 = 11 };

#define SLOT(field) ((u32)offsetof(struct context, field))

/* Writes at `next`, for which the caller has made room. Places are offsets from `start`. */
struct assembler {
    u8 *start, *next;
    u64 address; /* of `start` in the process */
};

static inline u32 assembler_place(const struct assembler *a)
{
    return (u32)(a->next - a->start);
}

static inline void emit_bytes(struct assembler *a, const void *bytes, size_t size)
{
    memcpy(a->next, bytes, size);
    a->next += size;
}

#define EMIT(a, ...) emit_bytes(a, (const u8[]){__VA_ARGS__}, sizeof((const u8[]){__VA_ARGS__}))

static inline void emit_u32(struct assembler *a, u32 value)
{
    emit_bytes(a, &value, sizeof value);
}

static inline void emit_u64(struct assembler *a, u64 value)
{
    emit_bytes(a, &value, sizeof value);
}

/* An instruction whose memory operand is gs:[slot], of 64 bits or of 32. */
static inline void emit_on_slot(struct assembler *a, u8 opcode, unsigned reg, u32 slot)
{
    EMIT(a, 0x65, 0x48 | (reg >> 3) << 2, opcode, 0x04 | (reg & 7) << 3, 0x25);
    emit_u32(a, slot);
}

static inline void emit_on_slot32(struct assembler *a, u8 opcode, unsigned reg, u32 slot)
{
    EMIT(a, 0x65, opcode, 0x04 | reg << 3, 0x25);
    emit_u32(a, slot);
}

enum { OPCODE_STORE = 0x89, OPCODE_LOAD = 0x8b, OPCODE_STORE_CONSTANT = 0xc7 };

static inline void emit_save(struct assembler *a, unsigned reg, u32 slot)
{
    emit_on_slot(a, OPCODE_STORE, reg, slot);
}

static inline void emit_restore(struct assembler *a, unsigned reg, u32 slot)
{
    emit_on_slot(a, OPCODE_LOAD, reg, slot);
}

static inline void emit_constant(struct assembler *a, unsigned reg, u64 value)
{
    EMIT(a, 0x48 | reg >> 3, 0xb8 | (reg & 7));
    emit_u64(a, value);
}

/* The 32-bit distance to a place, as the last part of an instruction. */
static inline void emit_distance(struct assembler *a, u32 place)
{
    emit_u32(a, place - (assembler_place(a) + 4));
}

static inline void emit_jump(struct assembler *a, u32 place)
{
    EMIT(a, 0xe9);
    emit_distance(a, place);
}

enum { OPCODE_JRCXZ = 0xe3, OPCODE_SHORT_JUMP = 0xeb };

/* A short branch forwards, to where assembler_land() is called with the result. */
static inline u8 *emit_skip(struct assembler *a, u8 opcode)
{
    EMIT(a, opcode, 0);
    return a->next;
}

static inline void assembler_land(const struct assembler *a, u8 *skip)
{
    skip[-1] = (u8)(a->next - skip);
}

static inline void emit_short_back(struct assembler *a, u8 opcode, u32 place)
{
    EMIT(a, opcode, (u8)(place - (assembler_place(a) + 2)));
}

/* A jump that can be redirected while threads run it. Returns the place of its distance, which
 * lies within one aligned word, so that no thread sees half of a change. */
static inline u32 emit_link(struct assembler *a, u32 place)
{
    static const u8 nops[][3] = {{0x90}, {0x66, 0x90}, {0x0f, 0x1f, 0x00}};
    u32 misalignment = (assembler_place(a) + 1) % 8;
    if (misalignment > 4)
        emit_bytes(a, nops[7 - misalignment], 8 - misalignment);
    emit_jump(a, place);
    return assembler_place(a) - 4;
}

static inline void assembler_relink(const struct assembler *a, u32 link, u32 place)
{
    u64 *word = (u64 *)(a->start + align_down(link, 8)), value = *word;
    u32 distance = place - (link + 4);
    memcpy((u8 *)&value + link % 8, &distance, sizeof distance);
    __atomic_store_n(word, value, __ATOMIC_RELEASE);
}
