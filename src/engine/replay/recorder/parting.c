#include "engine/replay/recorder/parting.h"

#include <sys/ptrace.h>

#include "engine/replay/calls/x86/numbers.h"
#include "engine/replay/recorded/errands.h"
#include "engine/replay/recorded/log.h"
#include "engine/replay/recorded/spaces.h"

struct error *parting_prepare(struct recorded_thread *thread, const struct system_call *call,
                              bool *is_ready)
{
    struct recorder *recorder = thread->recorder;
    u64 request = call->arguments[0];
    if (call->number != SYS_ptrace ||
        (request != PTRACE_TRACEME && request != PTRACE_ATTACH && request != PTRACE_SEIZE))
        return NULL;
    const struct tracee *wanted = thread->tracee;
    if (request != PTRACE_TRACEME) {
        wanted =
            tracer_find(&recorder->tracer, spaces_translate_id(thread, (pid_t)call->arguments[1]));
        if (!wanted || wanted->pid == thread->tracee->pid) /* which fails anyway */
            return NULL;
    } else if (wanted->pid == recorder->command) {
        log_note(recorder, "ptrace(PTRACE_TRACEME) fails, since perfloom is the program's parent");
        return NULL;
    }
    struct recorded_space *space = spaces_find(recorder, wanted->tid);
    *is_ready &= !space;
    thread->awaited = space == thread->space && wanted != thread->tracee ? wanted->tid : 0;
    if (!space || space->is_abandoned)
        return NULL;
    log_note(recorder, "process %d runs on unrecorded, since the program traces it with ptrace",
             wanted->pid);
    return space_abandon(recorder, space);
}

void parting_hide(struct recorded_thread *thread)
{
    if (thread->space->seems_hidden)
        error_free(errand_run(thread, &(struct system_call){SYS_prctl, {PR_SET_DUMPABLE}, 0}));
    thread->space->seems_hidden = false;
}
