/* Usage: draining FIRST SECOND
 * Drains the list of engine.c as objects come and go, and prints each result. */
#include <elf.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

#include <perfloom/object.h>

#include "engine.h"

static struct perfloom_gdb_list *list;

static void drain(void)
{
    struct perfloom_error error;
    puts(perfloom_gdb_list_drain(list, &error) ? error.message : "drained");
}

int main(int count, char **arguments)
{
    struct perfloom_jit_options options = {sizeof options, PERFLOOM_JIT_DUMP, 0, "."};
    struct perfloom_jit *jit;
    if (count != 3 || perfloom_jit_open(&options, &jit, NULL) ||
        perfloom_gdb_list_open(jit, NULL, &list, NULL))
        return 1;
    struct entry *entry = engine_compile(arguments[1]);
    drain();
    drain();

    /* Most likely at the same addresses, entry and all. */
    engine_free(entry);
    entry = engine_compile(arguments[2]);
    drain();

    /* As JITLink does: the object is freed, and its entry stays. */
    munmap(entry->image, LARGEST);
    drain();

    engine_compile(arguments[1])->image[EI_CLASS] = ELFCLASSNONE;
    drain();
    perfloom_gdb_list_close(list);
    perfloom_jit_close(jit);
    return 0;
}
