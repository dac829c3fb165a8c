#include "confinement.h"

#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <sys/stat.h>

#include "fuzzer.h"

#define FORBID(call)                                                                               \
    void forbid_##call(void) __asm__("__wrap_" #call);                                             \
    void forbid_##call(void)                                                                       \
    {                                                                                              \
        fuzz_fail(#call "() was called", __FILE__, __LINE__);                                      \
    }

FORBID(fork)
FORBID(execvp)
FORBID(kill)
FORBID(tgkill)
FORBID(ptrace)
FORBID(process_vm_readv)
FORBID(process_vm_writev)

#define WRAP(type, call, ...)                                                                      \
    type real_##call(__VA_ARGS__) __asm__("__real_" #call);                                        \
    type confined_##call(__VA_ARGS__) __asm__("__wrap_" #call);                                    \
    type confined_##call(__VA_ARGS__)

static _Thread_local bool is_confined;

static bool is_hidden(const char *path)
{
    static const char folder[] = SUBJECT_FOLDER "/";
    if (!is_confined || (starts_with(path, folder) && !strstr(path + strlen(folder), "..")))
        return false;
    errno = ENOENT;
    return true;
}

WRAP(int, open, const char *path, int flags, ...)
{
    REQUIRE(!is_confined || !(flags & (O_ACCMODE | O_CREAT | O_TRUNC)));
    va_list rest;
    va_start(rest, flags);
    mode_t mode = flags & O_CREAT || (flags & O_TMPFILE) == O_TMPFILE ? va_arg(rest, mode_t) : 0;
    va_end(rest);
    return is_hidden(path) ? -1 : real_open(path, flags, mode);
}

WRAP(int, stat, const char *path, struct stat *status)
{
    return is_hidden(path) ? -1 : real_stat(path, status);
}

WRAP(ssize_t, readlink, const char *path, char *target, size_t size)
{
    return is_hidden(path) ? -1 : real_readlink(path, target, size);
}

void confine(bool is_wanted)
{
    is_confined = is_wanted;
    /* Proves that the linker did its part. */
    REQUIRE(!is_wanted || open(SUBJECT_FOLDER "/..", O_PATH | O_CLOEXEC) < 0);
}
