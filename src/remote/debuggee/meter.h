/* The counters of a live process, read at each stop. All zeros is a meter that does not count. */
#pragma once

#include "record/count/counters.h"

struct meter {
    struct event_counters *counters;
    count_vec latest, before; /* at the last stop and at the one before it */
};

/* Counts these events from now on, or the usual ones. On failure the earlier ones go on. */
MUST_CHECK struct error *meter_start(struct meter *meter, pid_t pid, text_vec events,
                                     struct warnings *warnings);
MUST_CHECK struct error *meter_note_stop(struct meter *meter);
MUST_CHECK struct error *meter_print(const struct meter *meter, struct output *output);
void meter_stop(struct meter *meter);
