/* Writes the Intel PT packets that describe control flow in 64-bit user code, into a buffer that
 * the caller empties. It must do so before more than PT_ENCODER_SIZE bytes gather: no call adds
 * more than PT_ENCODER_STEP. Start with pt_encoder_restart(). */
#pragma once

#include "base/common.h"

enum { PT_ENCODER_SIZE = 8192, PT_ENCODER_STEP = 64, PT_RETURN_DEPTH = 64 };

enum pt_address_packet {
    PT_PACKET_TIP = 0x0d,     /* where an indirect branch went */
    PT_PACKET_ENABLE = 0x11,  /* TIP.PGE */
    PT_PACKET_DISABLE = 0x01, /* TIP.PGD */
    PT_PACKET_FUP = 0x1d,     /* where something asynchronous happened */
};

struct pt_encoder {
    size_t size;
    u64 last_address;
    u64 outcomes; /* of conditional branches, not yet written: a 1, then the oldest first */
    /* The calls whose returns every decoder can work out. */
    u32 return_top, return_count;
    u64 returns[PT_RETURN_DEPTH];
    u8 bytes[PT_ENCODER_SIZE];
};

/* Empties the buffer and writes a PSB, from which a decoder can start. `address` is that of the
 * next instruction, or NULL while tracing is disabled. */
void pt_encoder_restart(struct pt_encoder *encoder, const u64 *address);
void pt_encoder_flush_outcomes(struct pt_encoder *encoder);
void pt_encoder_address(struct pt_encoder *encoder, enum pt_address_packet packet, u64 address);
/* A TIP.PGD with no address. */
void pt_encoder_disable(struct pt_encoder *encoder);

/* Adds up to 9 outcomes, the oldest in the highest bit; 1 is taken. */
static inline void pt_encoder_outcomes(struct pt_encoder *encoder, unsigned count, u64 bits)
{
    encoder->outcomes = encoder->outcomes << count | bits;
    if (UNLIKELY(encoder->outcomes >> 39)) /* a packet holds 47 */
        pt_encoder_flush_outcomes(encoder);
}

/* Not for a direct call to the next instruction, which decoders do not expect to return. */
static inline void pt_encoder_call(struct pt_encoder *encoder, u64 return_address)
{
    encoder->returns[++encoder->return_top % PT_RETURN_DEPTH] = return_address;
    encoder->return_count += encoder->return_count < PT_RETURN_DEPTH - 1;
}

/* For a far branch, which some decoders take for a call or a return and others do not. */
static inline void pt_encoder_forget_calls(struct pt_encoder *encoder)
{
    encoder->return_count = 0;
}

static inline void pt_encoder_return(struct pt_encoder *encoder, u64 target)
{
    if (LIKELY(encoder->return_count &&
               encoder->returns[encoder->return_top-- % PT_RETURN_DEPTH] == target)) {
        encoder->return_count--;
        pt_encoder_outcomes(encoder, 1, 1);
        return;
    }
    /* At such a return perf pops its stack and libipt does not, so rely on neither from here. */
    pt_encoder_forget_calls(encoder);
    pt_encoder_address(encoder, PT_PACKET_TIP, target);
}
