/* Reads a host's .eh_frame, one FDE at a time. */
#pragma once

#include "bytes.h"

enum {
    EH_UDATA4 = 0x03,
    EH_SDATA4 = 0x0b,
    EH_PCREL = 0x10,
    EH_DATAREL = 0x30,
};

/* What a stack walk needs. Personality routines and their data serve only exceptions. */
struct cie {
    const unsigned char *start;
    uint8_t version, pointer_encoding;
    bool has_augmentation_data, is_signal_frame;
    struct source factors; /* the two alignment factors and the return register, as stored */
    struct source instructions;
};

struct fde {
    uint64_t address, size;
    struct source instructions;
};

struct eh_frame_reader {
    const unsigned char *start;
    uint64_t address;
    struct source rest; /* `rest.failed`: malformed, or with an encoding that is not supported */
    struct cie cie;     /* of the last FDE */
};

struct eh_frame_reader plj_eh_frame_start(const void *bytes, size_t size, uint64_t address);
/* False at the end and on failure. */
bool plj_eh_frame_next(struct eh_frame_reader *reader, struct fde *fde);
