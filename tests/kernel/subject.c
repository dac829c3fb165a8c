#include "subject.h"

#include <sys/epoll.h>
#include <sys/wait.h>
#include <unistd.h>

#include "kernel/thread_status.h"
#include "kernel/watched_call.h"
#include "support/check.h"

struct subject subject_start(int (*body)(int fd))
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

void wait_until_asleep(pid_t pid)
{
    struct thread_status status;
    do
        assert_ok(thread_status_read(pid, &status));
    while (status.state != 'S');
}

int subject_finish(struct subject subject)
{
    int status;
    close(subject.pipe);
    assert_int_equal(waitpid(subject.pid, &status, 0), subject.pid);
    return status;
}

int wait_in_epoll(int fd)
{
    struct epoll_event event = {.events = EPOLLIN};
    int epoll = epoll_create1(0);
    epoll_ctl(epoll, EPOLL_CTL_ADD, fd, &event);
    return epoll_wait(epoll, &event, 1, -1) == 1 ? 0 : 1;
}

void subject_stop_asleep(struct subject subject, struct tracee *tracee)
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
