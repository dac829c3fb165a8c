#include "engine/replay/recorded/overview.h"

#include "base/clock.h"
#include "engine/replay/recorded/log.h"
#include "engine/replay/recorded/objects.h"
#include "engine/replay/recorded/snapshot.h"

enum { RUN_OF_A_SHORTCUT_NS = 250000000, RUN_PER_COST = 10 };

static struct error *log_space(struct recorder *recorder, struct recorded_space *space)
{
    bool has_space = false;
    vec_for_each (thread, &recorder->threads) {
        if ((*thread)->space != space || (*thread)->call.has_replaced)
            continue;
        if (!has_space)
            TRY(snapshot_space(recorder, space, (*thread)->tracee, SNAPSHOT_OF_RUNNING));
        has_space = true;
        TRY(tracee_unless_vanished(log_thread(*thread, ORIGIN_FOUND, 0)));
    }
    return NULL;
}

/* Those that take the turn, or all. */
static struct error *log_spaces(struct recorder *recorder, const struct turn *turn)
{
    struct error *error = NULL;
    log_start(recorder);
    objects_forget_content(recorder);
    vec_for_each (space, &recorder->spaces)
        if (!error && (!turn || (*space)->turn == turn))
            error = log_space(recorder, *space);
    recorder->subject = NULL;
    recorder->place = NULL;
    return error;
}

struct error *overview_restart(struct recorder *recorder)
{
    journal_begin_section(recorder->options.journal, SECTION_RESTART);
    struct error *error = log_spaces(recorder, NULL);
    journal_begin_section(recorder->options.journal, SECTION_EVENTS);
    return error;
}

/* A runtime that lives on after one fault makes many, and means nothing by them. */
static bool is_crash(struct recorded_space *space, int signal, u64 flags)
{
    bool is_first_fault = (flags & SIGNAL_IS_FAULT) && !space->has_faulted;
    space->has_faulted |= is_first_fault;
    return is_first_fault ||
           ((flags & SIGNAL_IS_FATAL) && ((flags & SIGNAL_IS_FAULT) || signal == SIGABRT ||
                                          signal == SIGSYS || signal == SIGQUIT));
}

struct error *overview_offer_shortcut(struct recorded_thread *thread, int signal, u64 flags)
{
    struct recorder *recorder = thread->recorder;
    u64 start = clock_now();
    if (!is_crash(thread->space, signal, flags) ||
        start - MIN(start, recorder->shortcut_from) < RUN_OF_A_SHORTCUT_NS)
        return NULL;
    journal_begin_section(recorder->options.journal, SECTION_SHORTCUT);
    log_item(recorder,
             (struct item){ITEM_SHORTCUT,
                           .shortcut = {recorder->arrival_count, thread->number,
                                        (u64)thread->tracee->pid, (u64)signal, .flags = flags}});
    struct error *error = log_spaces(recorder, thread->space->turn);
    log_item(recorder, (struct item){.kind = ITEM_SHORTCUT_END});
    journal_begin_section(recorder->options.journal, SECTION_EVENTS);
    objects_forget_content(recorder); /* a replay may come either way */
    recorder->shortcut_from = start + (clock_now() - start) * RUN_PER_COST;
    return error;
}
