/* The identity of a binary, as ELF notes and recordings state it. */
#pragma once

#include "base/common.h"

enum { BUILD_ID_MAX = 20, BUILD_ID_TEXT_SIZE = 2 * BUILD_ID_MAX + 1 };

struct build_id {
    u8 size; /* 0: unknown */
    u8 bytes[BUILD_ID_MAX];
};

/* A longer id is cut, as perf cuts it. */
struct build_id build_id_from(struct bytes bytes);
/* Finds the GNU build id in a run of little-endian ELF notes. */
struct build_id build_id_from_notes(struct bytes notes);
/* Old recordings pad short ids with zeros, so padding does not count. */
bool build_id_equal(const struct build_id *a, const struct build_id *b);
/* Writes it in hexadecimal and returns `text`. */
const char *build_id_format(const struct build_id *id, char text[BUILD_ID_TEXT_SIZE]);
