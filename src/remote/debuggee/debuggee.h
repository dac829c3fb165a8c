/* What is being debugged, live or saved, and whether it is seen in the present or in the past.
 * At most one thread is in the past: traces do not say how threads interleaved. */
#pragma once

#include "remote/debuggee/live.h"
#include "remote/debuggee/meter.h"
#include "remote/debuggee/past.h"
#include "remote/debuggee/saved.h"

struct debuggee {
    struct live *live; /* one of these two is NULL */
    struct saved *saved;
    struct warnings *warnings;
    pid_t pid;
    register_layout layout;
    point_vec points;
    struct meter meter;
    struct stop stop;      /* the latest */
    struct stop live_stop; /* the latest in the present */
    struct past *past;     /* of the thread that was last moved or asked about; may be NULL */
};

/* These start from all zeros. Close it after a failure too. */
MUST_CHECK struct error *debuggee_open_live(struct debuggee *debuggee,
                                            const struct live_options *options,
                                            struct warnings *warnings);
MUST_CHECK struct error *debuggee_open_saved(struct debuggee *debuggee, const char *path,
                                             struct warnings *warnings);
void debuggee_close(struct debuggee *debuggee);

MUST_CHECK struct error *debuggee_threads(const struct debuggee *debuggee, u32_vec *tids);
bool debuggee_has_thread(const struct debuggee *debuggee, pid_t tid);
void debuggee_thread_name(const struct debuggee *debuggee, pid_t tid, char name[THREAD_NAME_SIZE]);

/* Whether a thread stands before the end of its history. */
bool debuggee_is_replaying(const struct debuggee *debuggee);
/* Whether that thread's registers are those of a live thread, now. */
bool debuggee_is_present(const struct debuggee *debuggee, pid_t tid);
/* Fails, and says that `what` cannot be done, unless the program is live and in the present. */
MUST_CHECK struct error *debuggee_need_present(const struct debuggee *debuggee, const char *what);

/* Returns how many bytes it got. */
size_t debuggee_read(struct debuggee *debuggee, u64 address, void *buffer, size_t size);
MUST_CHECK struct error *debuggee_write(struct debuggee *debuggee, u64 address, struct bytes data);
/* Setting a point twice, or removing one that is not set, does nothing. */
MUST_CHECK struct error *debuggee_add_point(struct debuggee *debuggee, const struct point *point);
MUST_CHECK struct error *debuggee_remove_point(struct debuggee *debuggee,
                                               const struct point *point);

/* `tid` may be EVERY_THREAD. A saved trace is left as it is. */
MUST_CHECK struct error *debuggee_start_trace(struct debuggee *debuggee, pid_t tid, u64 ring_size);
MUST_CHECK struct error *debuggee_stop_trace(struct debuggee *debuggee, pid_t tid);
bool debuggee_is_traced(const struct debuggee *debuggee, pid_t tid);
/* Lasts until the program runs or tracing changes. */
MUST_CHECK struct error *debuggee_history(struct debuggee *debuggee, pid_t tid,
                                          struct history_thread **thread);
/* Writes the packets for a debugger that decodes them itself, with the code that it sees now. What
 * ran before code was replaced is left out, with a warning. */
MUST_CHECK struct error *debuggee_export(struct debuggee *debuggee, pid_t tid,
                                         struct output *packets);
/* The thread's position, to look at. `*spare` is set if the caller must close it. */
MUST_CHECK struct error *debuggee_position(struct debuggee *debuggee, pid_t tid,
                                           struct past **position, struct past **spare);
MUST_CHECK struct error *debuggee_frames(struct debuggee *debuggee, pid_t tid,
                                         history_frame_vec *frames);

/* Both update `stop`. Moving a thread brings any other back to the end of its history. */
MUST_CHECK struct error *debuggee_run(struct debuggee *debuggee, const action_vec *actions,
                                      const struct interrupter *interrupter);
MUST_CHECK struct error *debuggee_move(struct debuggee *debuggee, pid_t tid, struct motion *motion,
                                       bool only_once, const struct interrupter *interrupter);
/* Ends a live process, or lets it go. */
MUST_CHECK struct error *debuggee_release(struct debuggee *debuggee, bool kills);
