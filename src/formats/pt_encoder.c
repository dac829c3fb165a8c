/* The packets are those of the Intel SDM, volume 3, "Intel Processor Trace". */
#include "formats/pt_encoder.h"

enum { SHORT_OUTCOMES = 6, SHORT_PACKETS_MAX = 4 };
enum address_form { LOW_16 = 1, LOW_32 = 2, EXTENDED_48 = 3, FULL_64 = 6 };

static void put(struct pt_encoder *encoder, const void *bytes, size_t size)
{
    memcpy(encoder->bytes + encoder->size, bytes, size);
    encoder->size += size;
}

static inline void flush_outcomes(struct pt_encoder *encoder)
{
    u64 outcomes = encoder->outcomes;
    unsigned count = 63 - (unsigned)__builtin_clzll(outcomes);
    encoder->outcomes = 1;
    if (count > SHORT_OUTCOMES * SHORT_PACKETS_MAX) {
        put(encoder, &(u64){outcomes << 16 | 0xa302}, sizeof(u64));
        return;
    }
    u8 *next = encoder->bytes + encoder->size;
    for (; count > SHORT_OUTCOMES; count -= SHORT_OUTCOMES)
        *next++ = (u8)(0x80 | (outcomes >> (count - SHORT_OUTCOMES)) << 1);
    *next = (u8)(((outcomes & ((1U << count) - 1)) | 1U << count) << 1);
    encoder->size = (size_t)(next - encoder->bytes) + (count != 0);
}

void pt_encoder_flush_outcomes(struct pt_encoder *encoder)
{
    flush_outcomes(encoder);
}

void pt_encoder_address(struct pt_encoder *encoder, enum pt_address_packet packet, u64 address)
{
    static const u8 sizes[] = {[LOW_16] = 2, [LOW_32] = 4, [EXTENDED_48] = 6, [FULL_64] = 8};
    flush_outcomes(encoder);
    u64 changed = address ^ encoder->last_address;
    enum address_form form = changed >> 16 ? LOW_32 : LOW_16;
    if (changed >> 32 || !encoder->last_address)
        form = (u64)((i64)(address << 16) >> 16) == address ? EXTENDED_48 : FULL_64;
    u8 *next = encoder->bytes + encoder->size;
    next[0] = (u8)(form << 5 | packet);
    memcpy(next + 1, &address, sizeof address);
    encoder->size += 1U + sizes[form];
    encoder->last_address = address;
}

void pt_encoder_disable(struct pt_encoder *encoder)
{
    flush_outcomes(encoder);
    encoder->bytes[encoder->size++] = PT_PACKET_DISABLE;
}

void pt_encoder_restart(struct pt_encoder *encoder, const u64 *address)
{
    static const u8 half_psb[] = {0x02, 0x82, 0x02, 0x82, 0x02, 0x82, 0x02, 0x82};
    static const u8 mode_64_bit[] = {0x99, 0x01}, psb_end[] = {0x02, 0x23};
    encoder->size = encoder->last_address = encoder->return_count = 0;
    encoder->outcomes = 1;
    put(encoder, half_psb, sizeof half_psb);
    put(encoder, half_psb, sizeof half_psb);
    put(encoder, mode_64_bit, sizeof mode_64_bit);
    if (address)
        pt_encoder_address(encoder, PT_PACKET_FUP, *address);
    put(encoder, psb_end, sizeof psb_end);
}
