#include "fuzzer.h"

#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/file.h"
#include "base/map.h"

void fuzz_fail(const char *what, const char *file, int line)
{
    fprintf(stderr, "%s:%d: failed: %s\n", file, line, what);
    abort();
}

void fuzz_require_ok(struct error *error, const char *file, int line)
{
    if (error)
        fuzz_fail(error_message(error), file, line);
}

void fuzz_touch(struct bytes bytes)
{
    volatile u64 hash = bytes.size ? hash_bytes(bytes.data, bytes.size) : 0;
    (void)hash;
}

void fuzz_touch_text(const char *text)
{
    fuzz_touch((struct bytes){(const u8 *)text, text ? strlen(text) : 0});
}

struct memory_file memory_file_open(struct bytes content)
{
    struct memory_file file = {.fd = memfd_create("input", MFD_CLOEXEC)};
    REQUIRE(file.fd >= 0 && fd_write_all(file.fd, content.data, content.size) == 0);
    REQUIRE(lseek(file.fd, 0, SEEK_SET) == 0);
    snprintf(file.path, sizeof file.path, "/proc/self/fd/%d", file.fd);
    return file;
}

void memory_file_close(struct memory_file *file)
{
    fd_close(&file->fd);
}
