#include "engine.h"

#include <elf.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

struct {
    uint32_t version, action;
    struct entry *relevant, *first;
} __jit_debug_descriptor = {.version = 1};

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;

void __jit_debug_register_code(void);

__attribute__((noinline)) void __jit_debug_register_code(void)
{
    __asm__ volatile("" ::: "memory");
}

static void *map(int protection)
{
    return mmap(NULL, LARGEST, PROT_READ | protection, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}

/* The object has one section of code, which needs no relocation and starts with entry(). */
struct entry *engine_compile(const char *path)
{
    struct entry *entry = calloc(1, sizeof *entry);
    FILE *file = fopen(path, "r");
    entry->image = map(PROT_WRITE);
    entry->size = fread(entry->image, 1, LARGEST, file);
    fclose(file);
    Elf64_Shdr *section = (void *)(entry->image + ((Elf64_Ehdr *)entry->image)->e_shoff);
    while (!(section->sh_flags & SHF_EXECINSTR))
        section++;
    entry->code =
        memcpy(map(PROT_WRITE | PROT_EXEC), entry->image + section->sh_offset, section->sh_size);
    section->sh_addr = (uintptr_t)entry->code;

    pthread_mutex_lock(&mutex);
    entry->next = __jit_debug_descriptor.first;
    if (entry->next)
        entry->next->previous = entry;
    __jit_debug_descriptor.first = __jit_debug_descriptor.relevant = entry;
    __jit_debug_descriptor.action = 1;
    pthread_mutex_unlock(&mutex); /* too early, as in LLVM */
    __jit_debug_register_code();
    return entry;
}

void engine_free(struct entry *entry)
{
    pthread_mutex_lock(&mutex);
    *(entry->previous ? &entry->previous->next : &__jit_debug_descriptor.first) = entry->next;
    if (entry->next)
        entry->next->previous = entry->previous;
    __jit_debug_descriptor.relevant = entry;
    __jit_debug_descriptor.action = 2;
    __jit_debug_register_code();
    pthread_mutex_unlock(&mutex);
    munmap(entry->code, LARGEST);
    munmap(entry->image, LARGEST);
    free(entry);
}
