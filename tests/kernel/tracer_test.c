/* The ptrace layer, on children of this program. */
#include "kernel/tracer.h"

#include <pthread.h>
#include <unistd.h>

#include "subject.h"
#include "support/check.h"

TEST(reads_and_writes_code)
{
    struct subject subject = subject_start(wait_in_epoll);
    struct tracee tracee;
    subject_stop_asleep(subject, &tracee);
    u8 bytes[11];
    u64 code = (u64)subject_finish + 1;
    assert_ok(tracee_write(&tracee, code, "hello there", sizeof bytes));
    assert_int_equal(tracee_read(&tracee, code, bytes, sizeof bytes), sizeof bytes);
    assert_memory_equal(bytes, "hello there", sizeof bytes);
    assert_int_equal(tracee_read(&tracee, 8, bytes, sizeof bytes), 0);
    struct tracee second;
    assert_fails_with(tracee_seize(&second, subject.pid, subject.pid, false), "cannot trace");
    assert_ok(tracee_detach(&tracee, 0));
    assert_int_equal(subject_finish(subject), 0);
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
    struct subject subject = subject_start(exec_from_a_thread);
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
    struct subject subject = subject_start(wait_in_epoll);
    struct tracer tracer = {0};
    wait_until_asleep(subject.pid);
    assert_ok(tracer_seize(&tracer, subject.pid));
    tracer_close(&tracer);
    wait_until_asleep(subject.pid);
    assert_int_equal(subject_finish(subject), 0);
    assert_fails_with(tracer_seize(&tracer, subject.pid), "No such process");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(reads_and_writes_code),
        cmocka_unit_test(follows_threads_forks_and_execs),
        cmocka_unit_test(closing_goes_unnoticed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
