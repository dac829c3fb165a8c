/* The JIT of the stored files. `host run PROGRAM` runs its code under every kind of description,
 * and ends as a copy of PROGRAM that is in no file. `host pack` prints the same calls as a batch,
 * and `host apply` makes a dump of such a batch. */
#include <fcntl.h>
#include <perfloom/jit.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <unistd.h>

enum { OUTER = 0, BEFORE_MOVE = 0x100, MOVED = 0x200, REUSED = 0x300, UNLOADED = 0x400 };
enum { IN_MAP = 0x500, BASE = 0x10000000, TURNS = 10000000 };

/* sub $24, %rsp; call *%rsi; add $24, %rsp; ret */
static const char outer_code[] = "\x48\x83\xec\x18\xff\xd6\x48\x83\xc4\x18\xc3";
/* mov %rdi, %rcx; a loop on %rcx; a loop on %rdi; ret */
static const char loop_code[] = "\x48\x89\xf9\x48\xff\xc9\x75\xfb\x48\xff\xcf\x75\xfb\xc3";

static const struct perfloom_jit_step outer_steps[] = {
    {4, PERFLOOM_JIT_FRAME_AT, PERFLOOM_JIT_X86_64_RSP, 32},
    {10, PERFLOOM_JIT_FRAME_AT, PERFLOOM_JIT_X86_64_RSP, 8}};
static const struct perfloom_jit_step loop_steps[] = {
    {3, PERFLOOM_JIT_FRAME_AT, PERFLOOM_JIT_X86_64_RSP, 8}};
static const struct perfloom_jit_line lines[] = {{0, 10, 3, 0, "/srv/main.toy"},
                                                 {8, 21, 5, 1, "/srv/library.toy"}};
static const struct perfloom_jit_inline inlines[] = {{"helper", "/srv/main.toy", 11, 7, 0, 0}};

static void require(int holds)
{
    if (!holds)
        abort();
}

static struct perfloom_jit *open_jit(uint32_t output)
{
    struct perfloom_jit *jit;
    struct perfloom_jit_options options = {sizeof options, output, .directory = "."};
    require(!perfloom_jit_open(&options, &jit, NULL));
    return jit;
}

static struct perfloom_jit_function loop_at(const char *name, int offset)
{
    return (struct perfloom_jit_function){.struct_size = sizeof(struct perfloom_jit_function),
                                          .name = name,
                                          .code = loop_code,
                                          .code_size = sizeof loop_code - 1,
                                          .address = BASE + offset,
                                          .steps = loop_steps,
                                          .step_count = 1};
}

/* `memory` is NULL where the code is only described. */
static void run(char *memory, int offset)
{
    if (!memory)
        return;
    memcpy(memory + OUTER, outer_code, sizeof outer_code);
    memcpy(memory + offset, loop_code, sizeof loop_code);
    ((void (*)(long, char *))memory)(TURNS, memory + offset);
}

static void load_and_run(struct perfloom_jit *jit, char *memory, const char *name, int offset)
{
    struct perfloom_jit_function function = loop_at(name, offset);
    require(!perfloom_jit_load(jit, &function, NULL));
    run(memory, offset);
}

static void describe(struct perfloom_jit *jit, char *memory)
{
    struct perfloom_jit_function outer = loop_at("outer", OUTER);
    outer.code = outer_code, outer.code_size = sizeof outer_code - 1;
    outer.steps = outer_steps, outer.step_count = 2, outer.room_after = 0xc0;
    require(!perfloom_jit_load(jit, &outer, NULL));

    struct perfloom_jit_function inner = loop_at("inner", BEFORE_MOVE);
    inner.lines = lines, inner.line_count = 2, inner.inlines = inlines, inner.inline_count = 1;
    require(!perfloom_jit_load(jit, &inner, NULL));
    run(memory, BEFORE_MOVE);
    inner = loop_at("inner", MOVED);
    require(!perfloom_jit_move(jit, BASE + BEFORE_MOVE, &inner, NULL));
    run(memory, MOVED);

    load_and_run(jit, memory, "first", REUSED);
    load_and_run(jit, memory, "second", REUSED);
    load_and_run(jit, memory, "unloaded", UNLOADED);
    require(!perfloom_jit_unload(jit, BASE + UNLOADED, sizeof loop_code, NULL));
    run(memory, UNLOADED);
}

static void run_all(const char *program)
{
    char *memory = mmap((void *)BASE, 4096, PROT_READ | PROT_WRITE | PROT_EXEC,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
    describe(open_jit(PERFLOOM_JIT_DUMP), memory);
    struct perfloom_jit *map = open_jit(PERFLOOM_JIT_MAP);
    load_and_run(map, memory, "early_in_map", IN_MAP);
    usleep(300000); /* the recorder notes how long the map is */
    load_and_run(map, memory, "late_in_map", IN_MAP);
    for (int i = 0; i < 50000; i++)
        getppid();

    int copy = memfd_create("subject", 0);
    require(sendfile(copy, open(program, O_RDONLY), NULL, 1 << 20) > 0);
    fexecve(copy, (char *[]){"subject", "long", NULL}, (char *[]){NULL});
}

int main(int argc, char **argv)
{
    if (argc == 3) {
        run_all(argv[2]);
        return 1;
    }
    require(argc == 2);
    size_t size;
    if (strcmp(argv[1], "apply") == 0) {
        char bytes[1 << 14];
        size = fread(bytes, 1, sizeof bytes, stdin);
        struct perfloom_jit *jit = open_jit(PERFLOOM_JIT_DUMP);
        require(!perfloom_jit_batch_apply(jit, bytes, size, NULL));
        perfloom_jit_close(jit);
        return 0;
    }
    struct perfloom_jit *batch;
    require(!perfloom_jit_batch_open(&batch, NULL));
    describe(batch, NULL);
    const void *bytes = perfloom_jit_batch_bytes(batch, &size);
    require(fwrite(bytes, 1, size, stdout) == size);
    return 0;
}
