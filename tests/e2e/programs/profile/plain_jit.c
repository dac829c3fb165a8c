/* A JIT that writes its jitdump or perf map by hand, with the faults that its arguments name.
 * It runs `first`, and with "reuse" or "move" also `second`, for a fifth of a CPU second each. */
#include <fcntl.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum { LOAD, MOVE, DEBUG, CLOSE, UNWIND, PAGE = 4096, LOOP_OFFSET = 4 };

/* push rbp; mov rbp, rsp; 1: dec rdi; jnz 1b; pop rbp; ret */
static const uint8_t framed[] = {0x55, 0x48, 0x89, 0xe5, 0x48, 0xff, 0xcf, 0x75, 0xfb, 0x5d, 0xc3};
/* The same, but with "xor rbp, rbp" in place of the mov. */
static const uint8_t frameless[] = {0x55, 0x48, 0x31, 0xed, 0x48, 0xff,
                                    0xcf, 0x75, 0xfb, 0x5d, 0xc3};

/* The same, but it pushes rbx and leaves rbp as the caller's. */
static const uint8_t unlinked[] = {0x53, 0x48, 0x31, 0xdb, 0x48, 0xff,
                                   0xcf, 0x75, 0xfb, 0x5b, 0xc3};

struct jit {
    char **faults;
    int dump, map;
    uint8_t *memory;
    uint64_t index;
    uint8_t record[512];
    size_t size;
};

static bool has(const struct jit *jit, const char *fault)
{
    for (char **word = jit->faults; *word; word++)
        if (strcmp(*word, fault) == 0)
            return true;
    return false;
}

static void put(struct jit *jit, const void *data, size_t size)
{
    memcpy(jit->record + jit->size, data, size);
    jit->size += size;
}

static void put32(struct jit *jit, uint32_t value)
{
    put(jit, &value, sizeof value);
}

static void put64(struct jit *jit, uint64_t value)
{
    put(jit, &value, sizeof value);
}

static void flush(struct jit *jit)
{
    if (jit->dump >= 0 && write(jit->dump, jit->record, jit->size) < 0)
        abort();
    jit->size = 0;
}

static void begin(struct jit *jit, uint32_t type)
{
    struct timespec now;
    clock_gettime(has(jit, "wall-clock") ? CLOCK_REALTIME : CLOCK_MONOTONIC, &now);
    put64(jit, type);
    put64(jit, (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec);
}

static void end(struct jit *jit)
{
    memcpy(jit->record + 4, &jit->size, 4);
    flush(jit);
}

static void open_dump(struct jit *jit)
{
    char path[64];
    snprintf(path, sizeof path, has(jit, "wrong-name") ? "code-%d.bin" : "jit-%d.dump", getpid());
    jit->dump = open(path, O_RDWR | O_CREAT | O_TRUNC, 0644);
    const uint32_t header[] = {
        0x4a695444, has(jit, "version-2") ? 2 : 1, 40, 62, 0, getpid(), clock(), 0, 0, 0};
    put(jit, header, sizeof header);
    flush(jit);
    if (!has(jit, "no-marker") &&
        mmap(NULL, PAGE, PROT_READ | PROT_EXEC, MAP_PRIVATE, jit->dump, 0) == MAP_FAILED)
        abort();
    if (has(jit, "early-close")) {
        begin(jit, CLOSE);
        end(jit);
    }
    if (has(jit, "hole"))
        lseek(jit->dump, 64, SEEK_CUR);
}

static void write_lines(struct jit *jit, uint64_t address)
{
    const uint32_t offsets[] = {has(jit, "line-order") ? 9 : 0, LOOP_OFFSET, 9, sizeof framed};
    uint32_t count = has(jit, "no-line-end") ? 3 : 4;
    begin(jit, DEBUG);
    put64(jit, address);
    put64(jit, count);
    for (uint32_t i = 0; i < count; i++) {
        put64(jit, address + offsets[i] + (has(jit, "bias") ? 0x40 : 0));
        put64(jit, 10 + i);
        const char *file = i && has(jit, "same-file") ? "\xff" : "source.toy";
        put(jit, file, strlen(file) + 1);
    }
    end(jit);
}

static void write_unwind(struct jit *jit)
{
    enum { CIE = 24, EH_FRAME = CIE + 24, HEADER = 20, CODE = (sizeof framed + 7) & ~7 };
    begin(jit, UNWIND);
    put64(jit, EH_FRAME + HEADER);
    put64(jit, HEADER);
    put64(jit, has(jit, "unmapped") ? 0 : EH_FRAME + HEADER);
    put(jit, "\x14\0\0\0\0\0\0\0\x01zR\0\x01\x78\x10\x01\x1b\x0c\x07\x08\x90\x01\0", CIE);
    put32(jit, 20);
    put32(jit, CIE + 4);
    put32(jit, has(jit, "not-rebased") ? 0x1000 : -(CODE + CIE + 8));
    put32(jit, sizeof framed);
    /* After the push the frame has 16 bytes, with rbp at its bottom. */
    put(jit, "\0\x41\x0e\x10\x86\x02\0", 8);
    const int32_t header[] = {0x3b031b01, -(EH_FRAME + 4), 1, -(CODE + EH_FRAME),
                              -(EH_FRAME - CIE)};
    put(jit, header, sizeof header);
    end(jit);
}

static void write_load(struct jit *jit, const char *name, const uint8_t *code)
{
    begin(jit, LOAD);
    put32(jit, getpid());
    put32(jit, gettid());
    put64(jit, (uintptr_t)code);
    put64(jit, (uintptr_t)code);
    put64(jit, sizeof framed);
    put64(jit, has(jit, "same-index") ? 0 : jit->index++);
    put(jit, name, strlen(name) + 1);
    put(jit, code, sizeof framed);
    if (has(jit, "padded"))
        put32(jit, 0);
    end(jit);
}

static void describe(struct jit *jit, const char *name, const uint8_t *code)
{
    if (jit->map >= 0)
        dprintf(jit->map, "%lx %zx %s%s", (unsigned long)code, sizeof framed,
                has(jit, "short-name") ? "f" : name, has(jit, "no-newline") ? "" : "\n");
    if (has(jit, "only-in-map"))
        return;
    if (!has(jit, "no-lines"))
        write_lines(jit, (uintptr_t)code);
    if (has(jit, "record-order"))
        write_load(jit, "between", jit->memory + PAGE / 2);
    if (has(jit, "unwind"))
        write_unwind(jit);
    write_load(jit, name, code);
}

static void move(struct jit *jit, const uint8_t *from, const uint8_t *to)
{
    const uint64_t fields[] = {getpid(),      (uintptr_t)to, (uintptr_t)from,
                               (uintptr_t)to, sizeof framed, 0};
    begin(jit, MOVE);
    put(jit, fields, sizeof fields);
    end(jit);
}

__attribute__((noinline)) static void run_for_a_while(const struct jit *jit, const uint8_t *code)
{
    size_t size = has(jit, "deep") ? 32768 : 1;
    volatile char *deep = alloca(size);
    for (size_t i = 0; i < size; i++)
        deep[i] = 0;
    if (has(jit, "sparse"))
        madvise((void *)(((uintptr_t)deep + PAGE) & -(uintptr_t)PAGE), PAGE, MADV_DONTNEED);
    for (clock_t stop = clock() + CLOCKS_PER_SEC / 5; clock() < stop;)
        ((void (*)(uint64_t))code)(1000000 + deep[0]);
}

static uint8_t *allocate(const struct jit *jit)
{
    int fd = has(jit, "memfd") ? memfd_create("code", 0) : -1;
    if (fd >= 0 && ftruncate(fd, PAGE) != 0)
        abort();
    int sharing = fd >= 0 || has(jit, "mprotect") ? MAP_SHARED : MAP_PRIVATE;
    uint8_t *memory = mmap(NULL, PAGE, PROT_READ | PROT_WRITE | PROT_EXEC,
                           sharing | (fd < 0 ? MAP_ANONYMOUS : 0), fd, 0);
    const uint8_t *usual = has(jit, "unlinked") ? unlinked : framed;
    for (size_t at = 0; at < PAGE; at += 16)
        memcpy(memory + at, has(jit, "frameless") ? frameless : usual, sizeof framed);
    return memory;
}

int main(int argc, char **argv)
{
    struct jit jit = {.faults = argv + (argc > 0), .dump = -1, .map = -1};
    char path[64];
    snprintf(path, sizeof path, "/tmp/perf-%d.map", getpid());
    if (!has(&jit, "keep-old-map"))
        unlink(path); /* an earlier process's */
    if (has(&jit, "map") && !has(&jit, "map-at-exit"))
        jit.map = open(path, O_WRONLY | O_CREAT | O_TRUNC, 0644);
    if (has(&jit, "bad-line"))
        dprintf(jit.map, "not a line\n");
    if (has(&jit, "dump"))
        open_dump(&jit);
    uint8_t *code = jit.memory = allocate(&jit);
    dprintf(STDOUT_FILENO, "%d\n", getpid());

    if (has(&jit, "late"))
        run_for_a_while(&jit, code);
    describe(&jit, "first", code);
    if (has(&jit, "neighbour"))
        describe(&jit, "neighbour", code + 16);
    if (has(&jit, "mprotect"))
        mprotect(code, PAGE, PROT_READ | PROT_EXEC);
    if (has(&jit, "fork") && fork() > 0)
        return wait(NULL) < 0;
    if (!has(&jit, "late"))
        run_for_a_while(&jit, has(&jit, "undescribed") ? code + 64 : code);
    if (has(&jit, "anew") && jit.map >= 0)
        jit.map = open(path, O_WRONLY | O_TRUNC);
    if (has(&jit, "anew") && jit.dump >= 0)
        open_dump(&jit);
    if (has(&jit, "reuse"))
        describe(&jit, "second", code);
    if (has(&jit, "move"))
        move(&jit, jit.memory, code += 256);
    if (has(&jit, "reuse") || has(&jit, "move"))
        run_for_a_while(&jit, code);
    if (has(&jit, "map-at-exit")) {
        jit.map = open(path, O_WRONLY | O_CREAT | O_TRUNC, 0644);
        memset(code, 0x90, PAGE);
        describe(&jit, "last", code);
    }
    if (has(&jit, "cut")) {
        begin(&jit, LOAD);
        memset(jit.record + 4, 1, 1);
        jit.record[5] = 1;
        flush(&jit);
    }
    return 0;
}
