/* Waits without perf events: from the scheduler's sums for each thread that the timer knows. */
#pragma once

#include "kernel/target.h"
#include "record/sample/wait_ledger.h"

MUST_CHECK struct error *polled_waits_look(struct wait_ledger *ledger, const struct target *target);
MUST_CHECK struct error *polled_waits_end(struct wait_ledger *ledger, u64 time);
