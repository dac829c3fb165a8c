/* Usage: no_memory OBJECT
 * Uses all of libperfloom-object while its allocations fail, and prints how many did. A call that
 * succeeds in spite of a failure must still have described everything. */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <err.h>
#include <stdio.h>
#include <string.h>

#include <perfloom/object.h>

#include "../jit_library/failing_allocator.h"
#include "engine.h"

static struct entry *entry;
static char expected[LARGEST];
static size_t expected_size;

static void check_described(const struct perfloom_jit *batch)
{
    size_t size;
    const void *bytes = perfloom_jit_batch_bytes(batch, &size);
    if (!expected_size && size <= sizeof expected)
        memcpy(expected, bytes, expected_size = size);
    if (size != expected_size || memcmp(bytes, expected, size) != 0)
        errx(1, "a failure was hidden, and the description differs");
}

static int use_everything(void)
{
    struct perfloom_object_image image = {sizeof image, entry->image, entry->size, NULL, 0};
    struct perfloom_jit *batch;
    struct perfloom_object *object = NULL;
    struct perfloom_gdb_list *list = NULL;
    struct perfloom_error error = {0};
    if (!perfloom_jit_batch_open(&batch, &error) &&
        !perfloom_object_load(batch, &image, &object, &error) &&
        !perfloom_object_free(batch, object, &error) &&
        !perfloom_gdb_list_open(batch, NULL, &list, &error) &&
        !perfloom_gdb_list_drain(list, &error))
        check_described(batch);
    perfloom_gdb_list_close(list);
    perfloom_jit_close(batch);
    return error.code;
}

int main(int count, char **arguments)
{
    if (count != 2)
        return 1;
    entry = engine_compile(arguments[1]);
    if (use_everything() || !memmem(expected, expected_size, "inlined", strlen("inlined")))
        errx(1, "the object is not described in full");
    printf("%ld\n", fail_each_allocation(use_everything));
    return 0;
}
