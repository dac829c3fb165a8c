/* Learns the names of threads, and of all that they make, however short their lives. */
#pragma once

#include "base/map.h"
#include "kernel/proc_tasks.h"

struct thread_names;

MUST_CHECK struct error *thread_names_open(const u32_vec *tids, struct thread_names **names);
void thread_names_close(struct thread_names *names);
DEFINE_OWNED(thread_names, thread_names_close);

/* Call it every 10 ms or so. */
MUST_CHECK struct error *thread_names_poll(struct thread_names *names);
/* The thread's latest name; empty when unknown. */
void thread_names_find(const struct thread_names *names, u32 tid, char name[THREAD_NAME_SIZE]);

struct heir_tally {
    size_t living, ended;
};
/* Of the threads that have begun since opening, those whose ids are no keys of `except`. */
struct heir_tally thread_names_count_heirs(const struct thread_names *names,
                                           const struct map *except);
