/* A policy has a say in system calls, signals and turns. */
#include "engine/control/tracing.h"

#include <pthread.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "support/check.h"

enum { MADE_UP_PARENT = 4242 };

struct findings {
    bool has_mark; /* until the main thread has made it, no other may run */
    int refusals;
};

static struct error *enters_call(struct policy_thread *thread,
                                 const struct placed_instruction *instruction,
                                 struct system_call *call)
{
    struct findings *findings = thread->sink->context;
    assert_int_equal(instruction->form.kind, FORM_SYSCALL);
    findings->has_mark |= call->number == SYS_getpgid;
    if (call->number == SYS_exit_group)
        call->arguments[0] += 100;
    return NULL;
}

static struct error *leaves_call(struct policy_thread *thread, struct system_call *call)
{
    (void)thread;
    if (call->number == SYS_getppid)
        call->result = MADE_UP_PARENT;
    return NULL;
}

static struct error *gets_signal(struct policy_thread *thread, int *signal)
{
    (void)thread;
    *signal = *signal == SIGUSR1 ? 0 : *signal;
    return NULL;
}

static bool may_run(struct policy_thread *thread)
{
    struct findings *findings = thread->sink->context;
    bool waits = thread->tid != thread->pid && !findings->has_mark;
    findings->refusals += waits;
    return !waits;
}

static void *note_run(void *has_run)
{
    __atomic_store_n((bool *)has_run, true, __ATOMIC_SEQ_CST);
    return NULL;
}

static void play(int go)
{
    bool has_run = false;
    pthread_t other;
    if (read(go, &(char){0}, 1) != 0 || getppid() != MADE_UP_PARENT || raise(SIGUSR1) != 0)
        _exit(1);
    pthread_create(&other, NULL, note_run, &has_run);
    usleep(20000);
    if (__atomic_load_n(&has_run, __ATOMIC_SEQ_CST))
        _exit(2);
    getpgid(0);
    pthread_join(other, NULL);
    _exit(has_run ? 7 : 3);
}

TEST(a_policy_decides)
{
    int go[2];
    assert_int_equal(pipe(go), 0);
    pid_t pid = fork();
    close(go[pid == 0]);
    if (pid == 0)
        play(go[0]);
    const struct policy policy = {.sees_all_calls = true,
                                  .enters_call = enters_call,
                                  .leaves_call = leaves_call,
                                  .gets_signal = gets_signal,
                                  .may_run = may_run};
    struct findings findings = {0};
    struct tracing_options options = {
        .backend = TRACE_TRANSLATE, .sink = {.context = &findings}, .policy = &policy};
    OWNED(tracing) tracing = NULL;
    assert_ok(tracing_create(&options, &tracing));
    assert_ok(tracing_attach(tracing, pid));
    close(go[1]);
    assert_ok(tracing_resume_all(tracing));
    struct tracing_event event = {0};
    while (event.kind != TRACING_PROCESS_EXIT)
        assert_ok(tracing_wait(tracing, -1, -1, &event));
    assert_int_equal(event.status, W_EXITCODE(107, 0));
    assert_true(findings.refusals > 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(a_policy_decides)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
