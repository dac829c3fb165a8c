/* The ptrace layer, on children of this program. */
#include "kernel/tracer.h"

#include <pthread.h>
#include <sys/epoll.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "kernel/injection.h"
#include "kernel/thread_status.h"
#include "kernel/watched_call.h"
#include "support/check.h"

/* A child that runs `body` on the read end of a pipe, and exits with what that returns. */
struct subject {
    pid_t pid;
    int pipe;
};

static struct subject start(int (*body)(int fd))
{
    int ends[2];
    assert_int_equal(pipe(ends), 0);
    pid_t pid = fork();
    if (pid == 0) {
        close(ends[1]);
        _exit(body(ends[0]));
    }
    close(ends[0]);
    return (struct subject){pid, ends[1]};
}

static void wait_until_asleep(pid_t pid)
{
    struct thread_status status;
    do
        assert_ok(thread_status_read(pid, &status));
    while (status.state != 'S');
}

static int finish(struct subject subject)
{
    int status;
    close(subject.pipe);
    assert_int_equal(waitpid(subject.pid, &status, 0), subject.pid);
    return status;
}

/* epoll_wait() is one of the calls that any stop makes fail. */
static int wait_in_epoll(int fd)
{
    struct epoll_event event = {.events = EPOLLIN};
    int epoll = epoll_create1(0);
    epoll_ctl(epoll, EPOLL_CTL_ADD, fd, &event);
    return epoll_wait(epoll, &event, 1, -1) == 1 ? 0 : 1;
}

static const struct confinement unconfined;

static void stop_asleep(struct subject subject, struct tracee *tracee)
{
    wait_until_asleep(subject.pid);
    assert_ok(tracee_seize(tracee, subject.pid, subject.pid, false));
    assert_ok(tracee_interrupt(tracee));
    assert_ok(tracee_wait(tracee, true));
    assert_int_equal(tracee->stop.kind, STOP_INTERRUPTED);
    struct registers registers;
    assert_ok(tracee_get_registers(tracee, &registers));
    struct call_host host = {.damage = &(struct call_damage){0}};
    assert_ok(watched_call_adopt(&(struct watched_call){0}, tracee, &host, 0, &registers));
    assert_true(registers_will_restart(&registers));
}

TEST(an_injected_call_goes_unnoticed)
{
    struct subject subject = start(wait_in_epoll);
    struct tracee tracee;
    stop_asleep(subject, &tracee);
    struct injection injection;
    struct system_call call;
    assert_ok(injection_begin(&injection, &tracee, &unconfined, "/no/such/file"));
    call = (struct system_call){SYS_getpid, {0}, 0};
    assert_ok(injection_call(&injection, &call));
    assert_int_equal(call.result, subject.pid);
    call = (struct system_call){SYS_chdir, {injection.text}, 0};
    assert_ok(injection_call(&injection, &call));
    assert_int_equal(call.result, -ENOENT);
    assert_ok(injection_end(&injection));
    assert_ok(tracee_detach(&tracee, 0));
    wait_until_asleep(subject.pid);
    assert_int_equal(finish(subject), 0);
}

static int wait_with_signals_open(int fd)
{
    sigset_t blocked;
    int failed = wait_in_epoll(fd);
    sigprocmask(SIG_BLOCK, NULL, &blocked);
    return failed || sigismember(&blocked, SIGUSR1);
}

TEST(an_abandoned_injection_undoes_itself)
{
    struct subject subject = start(wait_with_signals_open);
    struct tracee tracee;
    stop_asleep(subject, &tracee);
    struct injection injection;
    struct system_call call;
    assert_ok(injection_begin(&injection, &tracee, &unconfined, ""));
    call = (struct system_call){SYS_getpid, {1, 2, 3, 4, 5, 6}, 0};
    assert_ok(injection_call(&injection, &call));
    assert_ok(tracee_detach(&tracee, 0));
    wait_until_asleep(subject.pid);
    assert_int_equal(finish(subject), 0);
}

TEST(reads_and_writes_code_and_state)
{
    struct subject subject = start(wait_in_epoll);
    struct tracee tracee;
    stop_asleep(subject, &tracee);
    u8 bytes[11];
    u64 code = (u64)finish + 1, value;
    assert_ok(tracee_write(&tracee, code, "hello there", sizeof bytes));
    assert_int_equal(tracee_read(&tracee, code, bytes, sizeof bytes), sizeof bytes);
    assert_memory_equal(bytes, "hello there", sizeof bytes);
    assert_int_equal(tracee_read(&tracee, 8, bytes, sizeof bytes), 0);
    AUTO_VEC u8_vec xstate = {0};
    assert_ok(tracee_get_xstate(&tracee, &xstate));
    assert_ok(tracee_set_xstate(&tracee, (struct bytes){xstate.items, xstate.count}));
    assert_ok(tracee_set_debug_register(&tracee, 1, code));
    assert_ok(tracee_get_debug_register(&tracee, 1, &value));
    assert_int_equal(value, code);
    struct tracee second;
    assert_fails_with(tracee_seize(&second, subject.pid, subject.pid, false), "cannot trace");
    assert_ok(tracee_detach(&tracee, 0));
    assert_int_equal(finish(subject), 0);
}

static void *exec_shell(void *unused)
{
    execl("/bin/sh", "sh", "-c", "/bin/true; kill -USR1 $$", NULL);
    return unused;
}

static int exec_from_a_thread(int fd)
{
    char go;
    pthread_t thread;
    if (read(fd, &go, 1) != 0 || pthread_create(&thread, NULL, exec_shell, NULL) != 0)
        return 1;
    return pthread_join(thread, NULL);
}

TEST(follows_threads_forks_and_execs)
{
    struct subject subject = start(exec_from_a_thread);
    struct tracer tracer = {0};
    assert_ok(tracer_seize(&tracer, subject.pid));
    close(subject.pipe);
    int children = 0, execs = 0, replaced = 0, status = 0;
    while (tracer.threads.count) {
        struct tracer_event event;
        assert_ok(tracer_wait(&tracer, true, &event));
        execs += event.tracee->stop.kind == STOP_EXEC;
        replaced += event.replaced != NULL;
        children += event.child != NULL;
        if (event.child)
            assert_ok(tracee_resume(event.child, RESUME_RUN, 0));
        if (event.tracee->is_stopped)
            assert_ok(tracee_unless_vanished(
                tracee_resume(event.tracee, RESUME_RUN, event.tracee->stop.signal)));
        else if (event.tracee->tid == subject.pid)
            status = event.tracee->stop.status;
    }
    tracer_close(&tracer);
    assert_int_equal(children, 2);
    assert_int_equal(execs, 2);
    assert_int_equal(replaced, 1);
    assert_int_equal(status, SIGUSR1);
}

TEST(closing_goes_unnoticed)
{
    struct subject subject = start(wait_in_epoll);
    struct tracer tracer = {0};
    wait_until_asleep(subject.pid);
    assert_ok(tracer_seize(&tracer, subject.pid));
    tracer_close(&tracer);
    wait_until_asleep(subject.pid);
    assert_int_equal(finish(subject), 0);
    assert_fails_with(tracer_seize(&tracer, subject.pid), "No such process");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_injected_call_goes_unnoticed),
        cmocka_unit_test(an_abandoned_injection_undoes_itself),
        cmocka_unit_test(reads_and_writes_code_and_state),
        cmocka_unit_test(follows_threads_forks_and_execs),
        cmocka_unit_test(closing_goes_unnoticed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
