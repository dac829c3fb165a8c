/* What GCC's -fauto-profile reads: a gcov file of 32-bit words and 64-bit counts.
 *
 *     file      = magic, version, 0, [summary], names, functions, modules, each after its tag and,
 *                 but for the summary, its length
 *     summary   = five u64 totals, u64 count, {cutoff, u64 lowest count, u64 how many}...
 *     names     = [count, source file...], count, {name, [index of its file]}...
 *     function  = u64 head, [u64 time of its first sample], instance
 *     instance  = name, count, count, {place, count, u64 samples, {kind, u64 name, u64
 * calls}...}..., {place, instance}...
 *
 * What is in brackets came with version 3. */
#pragma once

#include "base/output.h"
#include "pgo/model/sample_profile.h"

#define GCOV_MAGIC 0x67636461U
#define GCOV_TAG_SUMMARY 0xa8000000U
#define GCOV_TAG_NAMES 0xaa000000U
#define GCOV_TAG_FUNCTIONS 0xac000000U
#define GCOV_TAG_MODULES 0xae000000U
enum { OLDEST_GCOV_VERSION = 2, NEWEST_GCOV_VERSION = 3, OLDEST_GCC = 12, NEWEST_GCC = 16 };

static inline u32 gcov_version_for(unsigned gcc_release)
{
    return gcc_release >= 16 ? 3 : 2;
}

/* The profile has neither contexts nor probes. */
MUST_CHECK struct error *profile_write_gcc(const struct sample_profile *profile, u32 version,
                                           struct output *output);

/* The version that a file states, or 0 if it is of another format. */
u32 profile_gcov_version(struct bytes bytes);
/* Fills an empty profile. `name` is for messages. */
MUST_CHECK struct error *profile_parse_gcc(struct sample_profile *profile, const char *name,
                                           struct bytes bytes);
