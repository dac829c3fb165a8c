/* Restartable sequences. The kernel knows one by its original addresses, so a copy would lose its
 * protection. Each is found through its descriptor, whose address the code before it must load. */
#pragma once

#include "kernel/tracee.h"

struct rseq_section {
    u64 start, end, abort;
};

struct rseq_sections {
    VEC(struct rseq_section) all;
};

static inline bool rseq_may_be_descriptor(u64 address)
{
    return address % 32 == 0 && address >= 0x10000 && address >> 47 == 0;
}

/* False unless `descriptor` points to a plausible one for code near `user`. */
bool rseq_section_read(pid_t tid, u64 descriptor, u64 user, struct rseq_section *section);
const struct rseq_section *rseq_sections_find(const struct rseq_sections *sections, u64 address);
void rseq_sections_forget(struct rseq_sections *sections, u64 start, u64 end);

/* The descriptor that a stopped thread last gave the kernel, or 0. False if it uses none at all. */
bool rseq_read_armed(const struct tracee *tracee, u64 *descriptor);
/* If a stopped thread is in a sequence, which the kernel may have forgotten by now, does what the
 * kernel does after a preemption. Like the kernel it demands the thread's signature before the
 * handler: any table of pointers may look like a descriptor. */
MUST_CHECK struct error *rseq_abort(const struct rseq_sections *sections, struct tracee *tracee,
                                    struct registers *registers);
/* Keeps the kernel from aborting the sequence that the thread is in. */
MUST_CHECK struct error *rseq_disarm(const struct tracee *tracee);
