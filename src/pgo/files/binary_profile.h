/* The constants of LLVM's two binary profile formats. Numbers are ULEB128 unless marked u64.
 *
 *     binary     = magic, version, summary, names, {head, body}...
 *     extensible = magic, version, u64 count, {u64 type, flags, offset, size}..., sections
 *     body       = name, total, count, {offset, discriminator, samples, count, {name,
 * calls}...}..., count, {offset, discriminator, body}...
 */
#pragma once

#include "base/common.h"

#define BINARY_PROFILE_MAGIC UINT64_C(0x5350524f463432ff)
#define EXTENSIBLE_PROFILE_MAGIC UINT64_C(0x5350524f46343204)
enum { BINARY_PROFILE_VERSION = 103 };

enum profile_section {
    SECTION_SUMMARY = 1,
    SECTION_NAMES = 2,
    SECTION_SYMBOLS = 3,
    SECTION_OFFSETS = 4,
    SECTION_METADATA = 5,
    SECTION_CONTEXTS = 6,
    SECTION_PROFILES = 32,
};

/* In the lower half of a section's flags. */
enum { SECTION_IS_COMPRESSED = 1 };

/* In the upper half, by section. */
enum {
    SUMMARY_HAS_CONTEXTS = 2,
    SUMMARY_HAS_FS_DISCRIMINATORS = 4,
    SUMMARY_IS_PREINLINED = 16,
    SUMMARY_HAS_VTABLES = 32,
    NAMES_ARE_MD5 = 1,
    NAMES_HAVE_FIXED_LENGTH = 2,
    NAMES_HAVE_UNIQUE_SUFFIXES = 4,
    OFFSETS_ARE_SORTED = 1,
    METADATA_HAS_CHECKSUMS = 1,
    METADATA_HAS_ATTRIBUTES = 2,
};
