#include "eh_frame.h"

enum { EH_FORMAT = 0x0f, EH_SIGNED = 0x08, EH_OMIT = 0xff };

static uint64_t read_leb(struct source *source, bool is_signed)
{
    uint64_t value = 0;
    for (unsigned shift = 0; shift < 64; shift += 7) {
        uint8_t byte = source_u8(source);
        value |= (uint64_t)(byte & 0x7f) << shift;
        if (byte & 0x80)
            continue;
        bool extends = is_signed && (byte & 0x40) && shift + 7 < 64;
        return extends ? value | UINT64_MAX << (shift + 7) : value;
    }
    source_fail(source);
    return 0;
}

static uint64_t read_number(struct source *source, uint8_t encoding)
{
    bool is_signed = encoding & EH_SIGNED;
    switch (encoding & EH_FORMAT & ~EH_SIGNED) {
    case 0:
        return sizeof(void *) == 8 ? source_u64(source) : source_u32(source);
    case 1:
        return read_leb(source, is_signed);
    case 2:
        return is_signed ? (uint64_t)(int16_t)source_u16(source) : source_u16(source);
    case 3:
        return is_signed ? (uint64_t)(int32_t)source_u32(source) : source_u32(source);
    case 4:
        return source_u64(source);
    default:
        source_fail(source);
        return 0;
    }
}

static struct source split(struct source *source, uint64_t size)
{
    const unsigned char *data = source_take(source, size);
    struct source part = source_over(data, (size_t)size);
    part.failed = source->failed;
    return part;
}

/* An entry without its length; empty for the terminator. */
static struct source read_entry(struct source *source)
{
    uint64_t length = source_u32(source);
    return split(source, length == UINT32_MAX ? source_u64(source) : length);
}

static bool read_augmentation(const char *letters, struct source data, struct cie *cie)
{
    for (; *letters; letters++) {
        if (*letters == 'R') {
            cie->pointer_encoding = source_u8(&data);
        } else if (*letters == 'P') {
            uint8_t encoding = source_u8(&data);
            if (encoding != EH_OMIT)
                read_number(&data, encoding);
        } else if (*letters == 'L') {
            source_u8(&data);
        } else if (*letters == 'S') {
            cie->is_signal_frame = true;
        } else if (*letters != 'B' && *letters != 'G') { /* AArch64's; they carry no data */
            return false;
        }
    }
    uint8_t base = cie->pointer_encoding & ~EH_FORMAT;
    return !data.failed && (base == 0 || base == EH_PCREL);
}

static bool read_cie(struct source source, struct cie *cie)
{
    *cie = (struct cie){.start = source.next};
    struct source body = read_entry(&source);
    uint32_t id = source_u32(&body);
    cie->version = source_u8(&body);
    const char *letters = source_text(&body);
    cie->factors = body;
    read_leb(&body, false);
    read_leb(&body, true);
    if (cie->version == 1)
        source_u8(&body);
    else
        read_leb(&body, false);
    cie->factors.end = body.next;
    cie->has_augmentation_data = *letters == 'z';
    if (*letters && (*letters != 'z' ||
                     !read_augmentation(letters + 1, split(&body, read_leb(&body, false)), cie)))
        return false;
    cie->instructions = body;
    return !body.failed && id == 0 && (cie->version == 1 || cie->version == 3);
}

static bool read_fde(struct eh_frame_reader *reader, struct source body, uint32_t cie_distance,
                     struct fde *fde)
{
    const unsigned char *id = body.next - sizeof cie_distance;
    if (cie_distance > (size_t)(id - reader->start))
        return false;
    struct source at_cie = {id - cie_distance, reader->rest.end, false};
    if (at_cie.next != reader->cie.start && !read_cie(at_cie, &reader->cie))
        return false;
    uint8_t encoding = reader->cie.pointer_encoding;
    uint64_t here = reader->address + (uint64_t)(body.next - reader->start);
    fde->address = read_number(&body, encoding) + (encoding & EH_PCREL ? here : 0);
    fde->size = read_number(&body, encoding);
    if (reader->cie.has_augmentation_data)
        source_take(&body, read_leb(&body, false));
    fde->instructions = body;
    return !body.failed;
}

struct eh_frame_reader plj_eh_frame_start(const void *bytes, size_t size, uint64_t address)
{
    return (struct eh_frame_reader){
        .start = bytes, .address = address, .rest = source_over(bytes, size)};
}

bool plj_eh_frame_next(struct eh_frame_reader *reader, struct fde *fde)
{
    while (source_left(&reader->rest)) {
        struct source body = read_entry(&reader->rest);
        if (!source_left(&body))
            return false;
        uint32_t cie_distance = source_u32(&body);
        if (!body.failed && !cie_distance)
            continue;
        if (!body.failed && read_fde(reader, body, cie_distance, fde))
            return true;
        source_fail(&reader->rest);
    }
    return false;
}
