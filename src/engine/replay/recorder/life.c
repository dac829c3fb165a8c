#include "engine/replay/recorder/life.h"

#include <linux/sched.h>

#include "engine/replay/recorded/last_words.h"
#include "engine/replay/recorded/log.h"
#include "engine/replay/recorded/searching.h"
#include "engine/replay/recorded/snapshot.h"
#include "engine/replay/recorded/spaces.h"
#include "engine/replay/recorded/turns.h"
#include "engine/replay/recorder/calls.h"
#include "engine/replay/recorder/streams.h"
#include "engine/replay/recorder/targets.h"

struct error *life_add_thread(struct recorder *recorder, struct tracee *tracee,
                              struct recorded_thread **added)
{
    TRY(vec_reserve(&recorder->threads, 1));
    struct recorded_thread *thread = *added = calloc(1, sizeof *thread);
    TRY_ALLOC(thread);
    recorder->threads.items[recorder->threads.count++] = thread;
    recorder->summary.threads++;
    recorder->summary.processes += tracee->pid == tracee->tid;
    *thread =
        (struct recorded_thread){recorder, .tracee = tracee, .number = ++recorder->thread_count};
    tracee->data = thread;
    return NULL;
}

static struct error *find_space(struct recorded_thread *parent, pid_t tid,
                                struct recorded_space **space)
{
    struct recorder *recorder = parent->recorder;
    u64 flags = parent->call.clone_flags;
    *space = parent->space;
    if (!(flags & CLONE_VM)) {
        TRY(spaces_add(recorder, tid, parent->space, true, space));
        log_item(recorder, (struct item){ITEM_SPACE, .space = {(*space)->number,
                                                               .parent = parent->space->number}});
        recorder->place = *space;
        recorder->subject = NULL;
    }
    /* A cache's table of descriptors is for one process, whose threads share them. */
    if (!(flags & CLONE_FILES) != !(flags & CLONE_THREAD)) {
        (*space)->mixes_descriptors = parent->space->mixes_descriptors = true;
        space_forget_descriptors(parent->space);
    }
    return NULL;
}

static struct error *add_child(struct recorded_thread *parent, struct tracee *tracee)
{
    struct recorder *recorder = parent->recorder;
    const struct recorded_call *call = &parent->call;
    struct recorded_thread *child;
    struct recorded_space *space;
    TRY(life_add_thread(recorder, tracee, &child));
    struct error *error = call->is_foreign ? error_new("it was made by a 32-bit system call")
                                           : tracee_get_registers(tracee, &child->registers);
    if (!error)
        error = find_space(parent, tracee->tid, &space);
    if (error)
        return life_abandon(child, error);
    struct system_call made = registers_call(&child->registers);
    if (made.arguments[0] != call->made.arguments[0]) { /* see adjust() in calls.c */
        made.arguments[0] = call->made.arguments[0];
        registers_set_call(&child->registers, &made);
        TRY(tracee_unless_vanished(recorded_set_registers(child)));
    }
    space_add_thread(space, child);
    child->logged = child->registers;
    child->exit_word = call->clone_flags & CLONE_CHILD_CLEARTID ? call->child_word : 0;
    log_in_space(recorder, space);
    TRY(tracee_unless_vanished(log_thread(child, ORIGIN_SPAWNED, parent->number)));
    if (call->clone_flags & CLONE_CHILD_SETTID)
        TRY(log_memory(recorder, space, ITEM_MEMORY,
                       (struct memory_range){call->child_word, sizeof(int)}, NULL));
    return turn_sends_to_sleep(child) ? turn_park(child) : turn_request(child);
}

struct error *life_spawn(struct recorded_thread *parent, struct tracee *child)
{
    if (child)
        TRY(add_child(parent, child));
    turn_wind(parent); /* it may have been alone until now */
    TRY(calls_log_so_far(parent));
    TRY(tracee_resume(parent->tracee, RESUME_TO_SYSCALL, 0));
    return parent->call.clone_flags & CLONE_VFORK ? turn_give_up(parent) : NULL;
}

static struct error *end_in_journal(struct recorded_thread *thread, enum thread_fate fate,
                                    int status)
{
    log_item(thread->recorder,
             (struct item){ITEM_THREAD_END, .end = {thread->number, fate, .status = (u32)status}});
    streams_release(thread);
    return space_remove_thread(thread);
}

struct error *life_replace_program(struct recorded_thread *thread)
{
    struct recorder *recorder = thread->recorder;
    struct recorded_space *space = NULL;
    struct error *error = tracee_check_program(thread->tracee->tid);
    if (!error)
        error = spaces_add(recorder, thread->tracee->tid, thread->space, false, &space);
    if (!error && !thread->space)
        error = confinement_read(&space->confinement, thread->tracee);
    if (thread->space) {
        last_words_log(thread, &thread->call.last_words);
        TRY(end_in_journal(thread, FATE_EXEC, 0));
    } else if (error) {
        return error;
    }
    if (error && space)
        space_free(recorder, space);
    if (error)
        return life_abandon(thread, error);
    page_search_end(&thread->call.search);
    thread->exit_word = 0;
    thread->has_unknown_exit_word = false;
    thread->rseq.area = 0;
    thread->call.has_replaced = true;
    thread->call.row.traits = TRAIT_MAPS;
    space_add_thread(space, thread);
    space->turn->holder = thread;
    thread->state = RECORDED_IN_CALL;
    return tracee_resume(thread->tracee, RESUME_TO_SYSCALL, 0);
}

struct error *life_start_program(struct recorded_thread *thread)
{
    struct recorder *recorder = thread->recorder;
    u64 former = thread->space->number > 1 ? thread->number : 0;
    thread->state = RECORDED_READY;
    thread->logged = thread->registers;
    thread->clock = thread->logged_clock = 0;
    turn_wind(thread);
    if (!recorder->has_started)
        log_start(recorder);
    TRY(space_prepare(thread->space, thread->tracee->tid));
    TRY(snapshot_space(recorder, thread->space, thread->tracee, SNAPSHOT_OF_EXEC));
    thread->number = ++recorder->thread_count;
    thread->call.has_replaced = false;
    return log_thread(thread, ORIGIN_EXEC, former);
}

/* Ends */

/* A write that it was killed in may have got somewhere. */
static struct error *log_last_call(struct recorded_thread *thread)
{
    struct registers registers;
    TRY(tracee_get_registers(thread->tracee, &registers));
    struct system_call call = thread->call.made;
    call.result = registers_call(&registers).result;
    return thread->call.is_foreign || call.result <= 0 ? NULL : targets_log(thread, &call);
}

/* Whether the holder of the turn may come upon the last words before a replay would have them. One
 * that replaces the program or dumps core waits for the thread's end, and reads nothing. */
static bool may_read(const struct recorded_thread *holder, const struct recorded_thread *thread)
{
    return holder->tracee->pid != thread->tracee->pid || holder->has_run ||
           holder->state == RECORDED_IN_CACHE || holder->state == RECORDED_STEPPING;
}

struct error *life_exit(struct recorded_thread *thread)
{
    struct recorded_space *space = thread->space;
    if (!space || thread->call.has_replaced) {
        thread->state = RECORDED_DYING;
        return tracee_resume(thread->tracee, RESUME_RUN, 0);
    }
    const struct recorded_thread *holder = space->turn->holder;
    u64_vec *words = &thread->call.last_words;
    if (thread->state == RECORDED_IN_CALL || thread->state == RECORDED_RETURNED)
        TRY(log_last_call(thread));
    TRY(last_words_find(thread, words));
    if (words->count && holder && holder != thread && may_read(holder, thread)) {
        TRY(turn_give_up(thread));
        thread->state = RECORDED_EXITING;
        return turn_request(thread);
    }
    if (holder != thread)
        TRY(turn_give_up(thread));
    if (!space->turn->holder)
        space->turn->holder = thread;
    TRY(log_arrival(thread));
    last_words_log(thread, words);
    page_search_end(&thread->call.search);
    if (thread->has_unknown_exit_word && space->threads > 1 && holder == thread) {
        thread->call.handovers = space->turn->handovers;
        TRY(searching_begin(thread, false));
    }
    thread->state = RECORDED_DYING;
    thread->status = thread->tracee->stop.status;
    bool is_awaited = recorded_holds_turn(thread) && (words->count || thread->call.search.is_on);
    if (!is_awaited)
        TRY(life_finish_dying(thread));
    return tracee_resume(thread->tracee, RESUME_RUN, 0);
}

struct error *life_finish_dying(struct recorded_thread *thread)
{
    if (thread->call.has_replaced) /* the journal has ended it at the exec */
        return NULL;
    for (size_t i = 0; thread->call.search.is_on && i < thread->recorder->threads.count; i++) {
        const struct recorded_thread *other = thread->recorder->threads.items[i];
        if (other != thread && other->space == thread->space)
            TRY(searching_end(thread, other->tracee->tid));
    }
    return end_in_journal(thread, FATE_EXITED, thread->status);
}

struct error *life_forget(struct recorded_thread *thread, enum thread_fate fate, int status)
{
    struct recorder *recorder = thread->recorder;
    struct error *error = NULL;
    if (thread->space && thread->call.has_replaced) /* the journal knows of neither */
        space_free(recorder, thread->space);
    else if (thread->space)
        error = thread->state == RECORDED_DYING ? life_finish_dying(thread)
                                                : end_in_journal(thread, fate, status);
    size_t kept = 0;
    vec_for_each (other, &recorder->threads)
        if (*other != thread)
            recorder->threads.items[kept++] = *other;
    recorder->threads.count = kept;
    thread->tracee->data = NULL;
    call_buffers_free(&thread->call.buffers);
    page_search_end(&thread->call.search);
    proc_maps_free(&thread->call.before);
    vec_free(&thread->call.peeked);
    vec_free(&thread->call.last_words);
    vec_free(&thread->vectors);
    error_free(thread->refusal);
    free(thread);
    return error;
}

struct error *life_abandon(struct recorded_thread *thread, struct error *cause)
{
    struct recorder *recorder = thread->recorder;
    struct tracee *tracee = thread->tracee;
    OWNED(error) error = cause;
    if (error && !tracee_vanished(error))
        log_note(recorder, "process %d runs on unrecorded: %s", tracee->pid, error_message(error));
    recorder->summary.left++;
    if (thread->space && !thread->space->is_abandoned)
        TRY(space_abandon(recorder, thread->space));
    TRY(life_forget(thread, FATE_LEFT, 0));
    return tracer_detach(&recorder->tracer, tracee, 0);
}

struct error *life_let_die(struct recorded_thread *thread, int status)
{
    struct tracer *tracer = &thread->recorder->tracer;
    struct tracee *tracee = thread->tracee;
    TRY(life_forget(thread, FATE_EXITED, status));
    return tracer_detach(tracer, tracee, 0);
}
