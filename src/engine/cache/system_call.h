/* The x86-64 system calls that the code cache makes or must know about. */
#pragma once

#include "engine/cache/code_view.h"
#include "kernel/tracee.h"

enum {
    CALL_CLOSE = 3,
    CALL_MMAP = 9,
    CALL_MPROTECT = 10,
    CALL_MUNMAP = 11,
    CALL_SIGRETURN = 15,
    CALL_MREMAP = 25,
    CALL_MADVISE = 28,
    CALL_SHMAT = 30,
    CALL_GETPID = 39,
    CALL_CLONE = 56,
    CALL_VFORK = 58,
    CALL_EXECVE = 59,
    CALL_EXIT = 60,
    CALL_SHMDT = 67,
    CALL_PTRACE = 101,
    CALL_ARCH_PRCTL = 158,
    CALL_EXIT_GROUP = 231,
    CALL_MEMFD_CREATE = 319,
    CALL_EXECVEAT = 322,
    CALL_PKEY_MPROTECT = 329,
    CALL_CLONE3 = 435,
};

static inline bool system_call_failed(u64 result)
{
    return result > (u64)-4096;
}

/* Tells the view of whatever a call that has just returned may have done to the process's code. */
void system_call_note_effects(const struct registers *registers, struct code_view *view);
