/* What recording and replaying need to know of the processor. */
#pragma once

#include "engine/cache/code_view.h"
#include "engine/cache/x86/instruction_form.h"

/* Registers */

/* Of all but the flags, which processors leave undefined in different ways. */
u64 machine_sum(const struct registers *registers);
/* Gives the mask of those that differ, and their values. The flags are always among them. */
u64 machine_compare(const struct registers *old, const struct registers *new,
                    struct registers *values, size_t *size);
/* False if the values do not fit the mask. */
bool machine_apply(struct registers *registers, u64 mask, struct bytes values);

/* What a repeated string instruction has left to do. */
static inline u64 *machine_repeats(struct registers *registers)
{
    return &registers->rcx;
}

/* From before a system call instruction to where the kernel leaves a thread after it. */
void machine_finish_call(struct registers *registers, i64 result);
/* And back, to make that call again. */
void machine_rewind_call(struct registers *registers, u64 number);
/* Before a call with the 32-bit numbers: the native one if it is a write, or else none. */
struct system_call machine_foreign_write(const struct registers *registers);
enum { MACHINE_LEAST_VECTORS = 576 }; /* bytes */
/* Sets extended state that may have been saved on a processor with more or less of it. */
MUST_CHECK struct error *machine_set_vectors(const struct tracee *tracee, struct bytes state);

enum { MACHINE_NAME_SIZE = 64 };
void machine_name(char name[MACHINE_NAME_SIZE]);

/* Instructions */

struct met_instruction {
    bool is_valid;
    struct instruction_form form;
    enum form_chance chance;
    u8 bytes[FORM_MAX_LENGTH];
};

MUST_CHECK struct error *machine_meet(struct code_view *view, const struct tracee *tracee,
                                      u64 address, struct met_instruction *met);
/* Whether a thread with no tick left stops before it by itself. */
bool machine_stops_at(const struct met_instruction *met, u64 address);
/* Whether perfloom may answer this cpuid. It names the processor, which the thread may be kept off.
 * The leaf that has transactional memory is always answered. */
bool machine_identifies_alike(const struct registers *registers, pid_t tid);
/* Does what it would do, if that needs no step. Transactional memory is hidden, and aborts.
 * `identities` remembers answers of cpuid, and is NULL if the thread must ask for itself. */
bool machine_emulate(const struct met_instruction *met, bool may_read_time,
                     struct registers *registers, struct map *identities);

struct memory_range {
    u64 address, size;
};

enum { MACHINE_MOST_WRITTEN = 64 };
/* The memory that it may write, or none. False unless it is sure to change only that and registers.
 */
bool machine_find_written(const struct met_instruction *met, const struct registers *registers,
                          struct memory_range *written);
/* What one with a chance may store to; empty for the others. */
struct memory_range machine_stored(const struct met_instruction *met,
                                   const struct registers *registers);
/* What the kernel wrote, for a thread at the first instruction of a handler. */
struct memory_range machine_signal_frame(const struct process_files *files,
                                         const struct registers *registers);
