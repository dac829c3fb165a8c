/* A child to try the ptrace layer on. */
#pragma once

#include "kernel/tracee.h"

struct subject {
    pid_t pid;
    int pipe;
};

/* The child runs `body` on the read end of a pipe, and exits with what that returns. */
struct subject subject_start(int (*body)(int fd));
/* Closes the pipe, and gives the child's wait status. */
int subject_finish(struct subject subject);
void subject_stop_asleep(struct subject subject, struct tracee *tracee);
void wait_until_asleep(pid_t pid);

/* A body: epoll_wait() is one of the calls that any stop makes fail. */
int wait_in_epoll(int fd);
