/* Uses all of libperfloom-jit while its allocations fail. Prints its pid, and how many did. */
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include <perfloom/jit.h>

#include "failing_allocator.h"

static int use_everything(void)
{
    static char name[2000];
    memset(name, 'x', sizeof name - 1);
    struct perfloom_jit_options options = {sizeof options, PERFLOOM_JIT_BOTH, 0, "."};
    struct perfloom_jit_function function = {
        .struct_size = sizeof function, .name = name, .code = name, .code_size = 1};
    struct perfloom_jit *jit, *batch = NULL;
    struct perfloom_error error = {0};
    size_t size;
    if (!perfloom_jit_open(&options, &jit, &error) && !perfloom_jit_batch_open(&batch, &error) &&
        !perfloom_jit_load(batch, &function, &error)) {
        const void *bytes = perfloom_jit_batch_bytes(batch, &size);
        perfloom_jit_batch_apply(jit, bytes, size, &error);
    }
    perfloom_jit_close(batch);
    perfloom_jit_close(jit);
    return error.code;
}

int main(void)
{
    dprintf(STDOUT_FILENO, "%d\n", getpid());
    dprintf(STDOUT_FILENO, "%ld\n", fail_each_allocation(use_everything));
    return 0;
}
