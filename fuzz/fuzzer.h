/* What the fuzz targets share. Each NAME_fuzzer.c defines LLVMFuzzerTestOneInput(). */
#pragma once

#include "base/error.h"

int LLVMFuzzerTestOneInput(const u8 *data, size_t size);

/* Aborts unless the condition holds. */
#define REQUIRE(condition) ((condition) ? (void)0 : fuzz_fail(#condition, __FILE__, __LINE__))
_Noreturn void fuzz_fail(const char *what, const char *file, int line);

/* For a call that must succeed whatever the input. */
#define REQUIRE_OK(call) fuzz_require_ok((call), __FILE__, __LINE__)
void fuzz_require_ok(struct error *error, const char *file, int line);

/* Reads each byte, so that ASan sees a pointer that a parser should not have handed out. */
void fuzz_touch(struct bytes bytes);
void fuzz_touch_text(const char *text);

/* A file in memory, for readers that take a path. */
struct memory_file {
    int fd;
    char path[32];
};

struct memory_file memory_file_open(struct bytes content);
void memory_file_close(struct memory_file *file);
#define AUTO_MEMORY_FILE SCOPED(memory_file_close)
