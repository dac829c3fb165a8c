/* What the code cache does to a stopped thread. */
#include "kernel/injection.h"

#include <sys/syscall.h>

#include "subject.h"
#include "support/check.h"

static const struct confinement unconfined;

TEST(an_injected_call_goes_unnoticed)
{
    struct subject subject = subject_start(wait_in_epoll);
    struct tracee tracee;
    subject_stop_asleep(subject, &tracee);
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
    assert_int_equal(subject_finish(subject), 0);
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
    struct subject subject = subject_start(wait_with_signals_open);
    struct tracee tracee;
    subject_stop_asleep(subject, &tracee);
    struct injection injection;
    struct system_call call;
    assert_ok(injection_begin(&injection, &tracee, &unconfined, ""));
    call = (struct system_call){SYS_getpid, {1, 2, 3, 4, 5, 6}, 0};
    assert_ok(injection_call(&injection, &call));
    assert_ok(tracee_detach(&tracee, 0));
    wait_until_asleep(subject.pid);
    assert_int_equal(subject_finish(subject), 0);
}

TEST(reads_and_writes_extended_and_debug_registers)
{
    struct subject subject = subject_start(wait_in_epoll);
    struct tracee tracee;
    subject_stop_asleep(subject, &tracee);
    u64 code = (u64)subject_finish, value;
    AUTO_VEC u8_vec xstate = {0};
    assert_ok(tracee_get_xstate(&tracee, &xstate));
    assert_ok(tracee_set_xstate(&tracee, (struct bytes){xstate.items, xstate.count}));
    assert_ok(tracee_set_debug_register(&tracee, 1, code));
    assert_ok(tracee_get_debug_register(&tracee, 1, &value));
    assert_int_equal(value, code);
    assert_ok(tracee_detach(&tracee, 0));
    assert_int_equal(subject_finish(subject), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_injected_call_goes_unnoticed),
        cmocka_unit_test(an_abandoned_injection_undoes_itself),
        cmocka_unit_test(reads_and_writes_extended_and_debug_registers),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
