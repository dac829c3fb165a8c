/* Stands in for libFuzzer: passes each file of a folder to the target once. */
#include <glob.h>
#include <stdio.h>

#include "base/file.h"
#include "fuzzer.h"

/* A copy of the exact size lets ASan see a read past the end. */
static void replay(const char *path)
{
    fprintf(stderr, "%s\n", path);
    SCOPED(file_view_close) struct file_view view = {0};
    REQUIRE_OK(file_view_open(path, &view));
    AUTO_FREE u8 *copy = malloc(view.bytes.size);
    REQUIRE(copy && view.bytes.size);
    LLVMFuzzerTestOneInput(memcpy(copy, view.bytes.data, view.bytes.size), view.bytes.size);
}

int main(int count, char **arguments)
{
    AUTO_FREE char *pattern = NULL;
    SCOPED(globfree) glob_t files = {0};
    if (count != 2 || asprintf(&pattern, "%s/*", arguments[1]) < 0 ||
        glob(pattern, 0, NULL, &files) != 0) {
        fprintf(stderr, "usage: %s FOLDER, with at least one file in it\n", arguments[0]);
        return 2;
    }
    for (size_t i = 0; i < files.gl_pathc; i++)
        replay(files.gl_pathv[i]);
    return 0;
}
