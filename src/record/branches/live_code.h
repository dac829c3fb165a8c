/* The binaries of running processes, as far as call stacks need them. It keeps a few
 * processes, and reads each afresh from time to time. All zeros is empty. */
#pragma once

#include "kernel/tracee.h"
#include "space/machine.h"

enum { LIVE_PROCESS_LIMIT = 16 };

struct live_process;

struct live_code {
    struct live_process *processes[LIVE_PROCESS_LIMIT];
    u64 openings; /* how often binaries were opened afresh, which takes milliseconds */
};

/* The thread has just run at `address`. The result lasts until the next call. A process that has
 * ended has no binaries. */
MUST_CHECK struct error *live_code_find(struct live_code *code, pid_t pid, pid_t tid, u64 address,
                                        struct live_process **process);
void live_code_free(struct live_code *code);

/* Whether the address was executable when the process was last read. */
bool live_process_has_code_at(const struct live_process *process, u64 address);
MUST_CHECK struct error *live_process_place(struct live_process *process, u64 address,
                                            struct place *place);
/* Appends return addresses, innermost first, by the binaries' unwind rules. */
MUST_CHECK struct error *live_process_unwind(struct live_process *process,
                                             const struct registers *registers, struct bytes stack,
                                             u64_vec *returns, bool *is_whole);
/* Whether the jump at `address` leaves frames behind, as that of longjmp or of a throw does. */
MUST_CHECK struct error *live_process_is_escape(struct live_process *process, u64 address,
                                                bool *is_escape);
/* Equal for all addresses of one function, its cold part included; 0 where there is no symbol. */
MUST_CHECK struct error *live_process_function(struct live_process *process, u64 address,
                                               u64 *function);
