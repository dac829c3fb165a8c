#include "formats/pt_encoder.h"

static void put(struct pt_encoder *encoder, const void *bytes, size_t size)
{
    memcpy(encoder->next, bytes, size);
    encoder->next += size;
}

void pt_encoder_disable(struct pt_encoder *encoder)
{
    pt_encoder_flush_outcomes(encoder);
    *encoder->next++ = PT_PACKET_DISABLE;
}

void pt_encoder_restart(struct pt_encoder *encoder, struct pt_encoder_room *room,
                        const u64 *address)
{
    static const u8 half_psb[] = {0x02, 0x82, 0x02, 0x82, 0x02, 0x82, 0x02, 0x82};
    static const u8 mode_64_bit[] = {0x99, 0x01}, psb_end[] = {0x02, 0x23};
    *encoder = (struct pt_encoder){.room = room, .next = room->bytes, .outcomes = 1};
    put(encoder, half_psb, sizeof half_psb);
    put(encoder, half_psb, sizeof half_psb);
    put(encoder, mode_64_bit, sizeof mode_64_bit);
    if (address)
        pt_encoder_address(encoder, PT_PACKET_FUP, *address);
    put(encoder, psb_end, sizeof psb_end);
}
