#include "engine/replay/recorder/attach.h"

#include <dirent.h>
#include <fcntl.h>
#include <linux/rseq.h>
#include <sched.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "engine/replay/calls/x86/numbers.h"
#include "engine/replay/recorded/errands.h"
#include "engine/replay/recorded/log.h"
#include "engine/replay/recorded/snapshot.h"
#include "engine/replay/recorded/spaces.h"
#include "engine/replay/recorded/turns.h"
#include "engine/replay/recorder/calls.h"
#include "engine/replay/recorder/life.h"
#include "engine/replay/recorder/mending.h"
#include "engine/replay/recorder/parting.h"
#include "kernel/injection.h"
#include "kernel/proc_tasks.h"
#include "kernel/thread_status.h"

enum { MOST_STEPS = 100000, TWIN_FROM_PAGES = 4096 };

static struct error *cannot_attach(pid_t pid, const char *cause)
{
    return error_remedy(error_new("cannot record process %d: it uses %s", pid, cause),
                        "let perfloom start the program, which is then told to do without");
}

static struct error *check_recordable(pid_t pid)
{
    static const char *const kinds[] = {"io_uring", "userfaultfd", "aio"};
    SCOPED(proc_maps_free) struct proc_maps maps = {0};
    const char *found = NULL;
    char path[64];
    TRY(proc_maps_read(pid, &maps));
    snprintf(path, sizeof path, "/proc/%d/fd", pid);
    DIR *folder = opendir(path);
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        char name[32];
        snprintf(name, sizeof name, "[%s]", kinds[i]);
        vec_for_each (mapping, &maps.mappings)
            found = strstr(mapping->path, name) ? kinds[i] : found;
        for (const struct dirent *entry; folder && (entry = readdir(folder));) {
            path[MAX(readlinkat(dirfd(folder), entry->d_name, path, sizeof path - 1), 0)] = '\0';
            found = starts_with(path, "anon_inode:") && strstr(path, name) ? kinds[i] : found;
        }
        if (folder)
            rewinddir(folder);
    }
    if (folder)
        closedir(folder);
    return found ? cannot_attach(pid, found) : NULL;
}

static bool is_at_rest(const struct tracee *tracee)
{
    return tracee->is_stopped &&
           (tracee->stop.kind == STOP_INTERRUPTED || tracee->stop.kind == STOP_GROUP);
}

/* What the threads do until they have all stopped is not part of the recording. */
static struct error *gather(struct tracer *tracer, pid_t pid)
{
    vec_for_each (tracee, &tracer->threads)
        TRY(tracee_unless_vanished(tracee_interrupt(*tracee)));
    for (size_t rested = 0; rested < tracer->threads.count;) {
        if (is_at_rest(tracer->threads.items[rested])) {
            rested++;
            continue;
        }
        struct tracer_event event;
        TRY(tracer_wait(tracer, true, &event));
        struct tracee *tracee = event.tracee;
        rested = 0;
        if (event.child && event.child->pid != pid)
            TRY(tracer_detach(tracer, event.child, 0));
        if (!tracee || !tracee->is_stopped || is_at_rest(tracee))
            continue;
        if (tracee->stop.kind == STOP_EXITING) {
            TRY(tracer_detach(tracer, tracee, 0));
            continue;
        }
        TRY(tracee_unless_vanished(tracee_interrupt(tracee)));
        TRY(tracee_unless_vanished(tracee_resume(
            tracee, RESUME_RUN, tracee->stop.kind == STOP_SIGNAL ? tracee->stop.signal : 0)));
    }
    return tracer->threads.count ? NULL : error_system(ESRCH, "cannot trace process %d", pid);
}

/* Signals wait meanwhile. */
static struct error *step_out_of(struct recorded_thread *thread, u64 start, u64 end)
{
    struct tracee *tracee = thread->tracee;
    u64 blocked;
    if (recorded_pc(thread) - start >= end - start)
        return NULL;
    TRY(tracee_get_blocked(tracee, &blocked));
    TRY(tracee_set_blocked(tracee, ~signal_bit(SIGTRAP)));
    for (size_t i = 0; i < MOST_STEPS && recorded_pc(thread) - start < end - start; i++) {
        TRY(tracee_resume(tracee, RESUME_STEP, 0));
        TRY(tracee_wait(tracee, true));
        TRY(tracee_get_registers(tracee, &thread->registers));
    }
    if (tracee->stop.signal == SIGTRAP)
        tracee->stop.signal = 0;
    return tracee_set_blocked(tracee, blocked);
}

static struct system_call rseq_call(const struct recorded_thread *thread, u64 flags)
{
    const struct tracee_rseq *rseq = &thread->rseq;
    return (struct system_call){SYS_rseq, {rseq->area, rseq->size, flags, rseq->signature}, 0};
}

/* Learns the word that its end will clear, and takes away its area for restartable sequences. */
static struct error *question(struct recorded_thread *thread)
{
    enum { RED_ZONE = 128 };
    struct recorded_space *space = thread->space;
    pid_t tid = thread->tracee->tid;
    u64 spare = align_down(registers_sp(&thread->registers) - RED_ZONE - sizeof spare, 8), covered;
    TRY(code_view_probe_thread(&space->view, thread->tracee, &thread->registers));
    TRY(rseq_abort(&space->view.sections, thread->tracee, &thread->registers));
    space->view.sections.all.count = 0;
    thread->rseq = tracee_get_rseq(thread->tracee);
    struct system_call calls[] = {{SYS_prctl, {PR_GET_TID_ADDRESS, spare}, 0},
                                  rseq_call(thread, RSEQ_FLAG_UNREGISTER)};
    bool has_spare = process_files_read(recorded_files(space), spare, &covered, sizeof covered);
    for (size_t i = 0; i < (thread->rseq.area ? 2 : 1); i++)
        TRY(errand_run(thread, &calls[i]));
    thread->has_unknown_exit_word =
        calls[0].result ||
        !process_files_read(recorded_files(space), spare, &thread->exit_word, sizeof(u64));
    if (has_spare)
        process_files_write(recorded_files(space), spare, &covered, sizeof covered);
    if (!calls[1].result)
        return NULL;
    thread->rseq.area = 0;
    return error_system((int)-calls[1].result, "cannot stop thread %d from using rseq", tid);
}

/* A copy that shares the descriptors, so that it holds none open, and whose end sends no signal. */
static struct error *make_twin(struct recorded_thread *thread)
{
    struct recorded_space *space = thread->space;
    struct system_call call = {SYS_clone, {CLONE_FILES}, 0};
    struct tracee twin = {0};
    if (proc_resident_pages(thread->tracee->tid) < TWIN_FROM_PAGES)
        return NULL;
    struct injection injection;
    TRY(injection_begin(&injection, thread->tracee, &space->confinement, ""));
    struct error *error = injection_call(&injection, &call);
    TRY(error_first(injection_end(&injection), error));
    if (system_call_failed(&call))
        return NULL;
    space->twin = (pid_t)call.result;
    twin.tid = twin.pid = injection.spawned;
    twin.follows = true;
    TRY(tracee_wait(&twin, true));
    tracee_bind_life(&twin, true);
    thread->recorder->twin_pid = twin.pid;
    return NULL;
}

struct error *attach_reap_twin(struct recorded_thread *thread)
{
    struct recorded_space *space = thread->space;
    struct thread_status status;
    if (!space->twin || error_discard(thread_status_read(thread->recorder->twin_pid, &status)) ||
        status.state != 'Z' || status.parent != thread->tracee->pid)
        return NULL;
    waitpid(thread->recorder->twin_pid, NULL, WNOHANG | __WALL); /* as its tracer */
    struct system_call call = {SYS_wait4, {(u64)space->twin, 0, WNOHANG | (u32)__WCLONE}, 0};
    space->twin = 0;
    return errand_run(thread, &call);
}

void attach_end_twin(const struct recorder *recorder)
{
    struct tracee twin = {.pid = recorder->twin_pid, .tid = recorder->twin_pid};
    /* Its id is its own for as long as perfloom is its tracer. */
    if (!error_discard(tracee_wait(&twin, false)) && twin.stop.kind != STOP_GONE)
        kill(twin.pid, SIGKILL);
    while (!error_discard(tracee_wait(&twin, true)) && twin.stop.kind != STOP_GONE)
        if (twin.stop.kind == STOP_EXITING)
            error_free(tracee_resume(&twin, RESUME_RUN, 0));
}

static struct error *take_up(struct recorder *recorder, pid_t pid, struct recorded_space **added)
{
    struct tracee *first = recorder->tracer.threads.items[0];
    TRY(spaces_add(recorder, first->tid, NULL, false, added));
    struct recorded_space *space = *added;
    TRY(code_view_update_maps(&space->view, first->tid));
    vec_for_each (mapping, &space->view.maps.mappings)
        if (same_text(mapping->path, "[vdso]"))
            space->vdso = (struct vdso_patches){.start = mapping->start, .end = mapping->end};
    vec_for_each (tracee, &recorder->tracer.threads) {
        struct recorded_thread *thread;
        TRY(life_add_thread(recorder, *tracee, &thread));
        space_add_thread(space, thread);
        TRY(cache_check_stack(*tracee));
        TRY(confinement_read(&space->confinement, *tracee));
        TRY(tracee_get_registers(*tracee, &thread->registers));
        TRY(calls_adopt(thread));
        TRY(step_out_of(thread, space->vdso.start, space->vdso.end));
    }
    TRY(check_recordable(pid));
    vec_for_each (thread, &recorder->threads)
        TRY(question(*thread));
    return space_prepare(space, first->tid);
}

struct error *attach_process(struct recorder *recorder, pid_t pid)
{
    struct recorded_space *space;
    TRY(check_recordable(pid));
    TRY(tracer_seize(&recorder->tracer, pid));
    u64 start = clock_now();
    TRY(gather(&recorder->tracer, pid));
    TRY(take_up(recorder, pid, &space));
    struct recorded_thread *first = recorder->threads.items[0];
    TRY(make_twin(first));
    journal_begin_section(recorder->options.journal, SECTION_SNAPSHOT);
    log_start(recorder);
    TRY(snapshot_space(recorder, space, first->tracee,
                       space->twin ? SNAPSHOT_BY_TWIN : SNAPSHOT_OF_RUNNING));
    if (space->twin)
        TRY(snapshot_by_twin(recorder, recorder->twin_pid));
    vec_for_each (thread, &recorder->threads) {
        (*thread)->logged = (*thread)->registers;
        TRY(log_thread(*thread, ORIGIN_FOUND, 0));
        TRY(turn_request(*thread));
    }
    journal_begin_section(recorder->options.journal, SECTION_EVENTS);
    recorder->summary.pause_ns = clock_now() - start;
    return NULL;
}

static struct error *undo_for_thread(struct recorded_thread *thread)
{
    const struct vdso_patches *vdso = &thread->space->vdso;
    TRY(mending_settle(thread));
    TRY(step_out_of(thread, vdso->start, vdso->end));
    TRY(attach_reap_twin(thread));
    struct system_call call = rseq_call(thread, 0);
    return thread->rseq.area ? errand_run(thread, &call) : NULL;
}

static bool is_held(const struct recorded_thread *thread)
{
    return thread->space && thread->tracee->is_stopped && thread->tracee->stop.kind != STOP_EXITING;
}

struct error *attach_undo(struct recorder *recorder)
{
    struct error *error = NULL;
    vec_for_each (thread, &recorder->threads)
        if (is_held(*thread))
            error = error_first(error, tracee_unless_vanished(undo_for_thread(*thread)));
    vec_for_each (thread, &recorder->threads) {
        struct recorded_space *space = (*thread)->space;
        if (!is_held(*thread) || visit_is_on(&space->visit))
            continue;
        error_free(space_drop_cache(*thread)); /* where that is forbidden, it stays unused */
        vdso_restore(&space->vdso, recorded_files(space));
        memset(space->vdso.functions, 0, sizeof space->vdso.functions);
        parting_hide(*thread);
    }
    return error;
}
