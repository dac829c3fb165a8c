#include "engine/replay/recorded/errands.h"

#include "kernel/injection.h"

void errand_find_room(struct recorded_thread *thread)
{
    u64 end = thread->space->vdso.end;
    thread->tracee->stub_place =
        end ? end - INJECTION_STUB_SIZE : align_down(recorded_pc(thread), PAGE_BYTES);
}

struct error *errand_run(struct recorded_thread *thread, struct system_call *call)
{
    struct injection injection;
    errand_find_room(thread);
    TRY(injection_begin(&injection, thread->tracee, &thread->space->confinement, ""));
    struct error *error = injection_call(&injection, call);
    return error_first(injection_end(&injection), error);
}
