#include "formats/pt_piece.h"

static const char psb[] = "\x02\x82\x02\x82\x02\x82\x02\x82\x02\x82\x02\x82\x02\x82\x02\x82";

size_t pt_find_psb(struct bytes packets, size_t from)
{
    if (from >= packets.size)
        return packets.size;
    const u8 *found = memmem(packets.data + from, packets.size - from, psb, PT_PSB_SIZE);
    if (!found)
        return packets.size;
    /* The payload of the packet before may end in the same two bytes. */
    size_t offset = (size_t)(found - packets.data);
    while (range_fits(offset + PT_PSB_SIZE, 2, packets.size) &&
           memcmp(packets.data + offset + PT_PSB_SIZE, psb, 2) == 0)
        offset += 2;
    return offset;
}

size_t pt_find_last_psb(struct bytes packets)
{
    for (size_t end = packets.size; end >= PT_PSB_SIZE; end--)
        if (memcmp(packets.data + end - PT_PSB_SIZE, psb, PT_PSB_SIZE) == 0)
            return end - PT_PSB_SIZE;
    return packets.size;
}
