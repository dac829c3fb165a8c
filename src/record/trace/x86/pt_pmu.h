/* The machine's Intel PT: the event that asks for it, and what a decoder must know of it. */
#pragma once

#include "formats/perf_auxtrace.h"

struct pt_pmu {
    struct perf_event_attr attr;
    struct perf_pt_info info; /* its `setup` is for the decoder */
    u64 first_tsc, first_time;
};

/* Fails, with the reason, on a machine without Intel PT. Takes 10 ms, to time the TSC. */
MUST_CHECK struct error *pt_pmu_probe(struct pt_pmu *pmu);
/* Times the TSC against CLOCK_MONOTONIC anew, over all the time since the probe. */
void pt_pmu_calibrate(struct pt_pmu *pmu);
u64 pt_pmu_read_tsc(void);
