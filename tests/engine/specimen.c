#include "specimen.h"

#include <sched.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/map.h"
#include "support/check.h"

enum { SIZE = SPECIMEN_DATA + SPECIMEN_DATA_SIZE, RESUME_FLAG = 0x10000 };

extern const u8 specimen_spin[];
extern u64 specimen_gate;
void specimen_enter(u8 *stack, volatile int *is_ready) __attribute__((noreturn));

__asm__(".pushsection .data\n"
        "specimen_gate: .quad specimen_spin\n"
        ".popsection\n"
        ".pushsection .text\n"
        "specimen_enter:\n"
        "   mov %rdi, %rsp\n"
        "   .irp r, rax, rcx, rdx, rbx, rbp, rdi, r8, r9, r10, r11, r12, r13, r14, r15\n"
        "   mov $0x1234567, %\\r\n"
        "   .endr\n"
        "   cmp %eax, %eax\n"
        "   movl $1, (%rsi)\n"
        "specimen_spin: jmp *specimen_gate(%rip)\n"
        ".popsection\n");

struct specimen specimen_load(struct bytes code, enum placement placement)
{
    u64 hint = placement == PLACE_NEAR ? align_down((u64)specimen_spin, 4096) - (1 << 20) : 0;
    int flags = MAP_PRIVATE | MAP_ANONYMOUS | (placement == PLACE_LOW ? MAP_32BIT : 0);
    u8 *base = mmap((void *)hint, SIZE, PROT_READ | PROT_WRITE, flags, -1, 0);
    assert_true(base != MAP_FAILED && code.size < SPECIMEN_DATA);
    memcpy(base, code.data, code.size);
    int protection = PROT_READ | PROT_EXEC | (placement == PLACE_WRITABLE ? PROT_WRITE : 0);
    if (placement == PLACE_FAR || placement == PLACE_NEAR) { /* a file's code is not checked */
        int fd = memfd_create("specimen", MFD_CLOEXEC);
        assert_int_equal(write(fd, base, SPECIMEN_DATA), SPECIMEN_DATA);
        assert_ptr_equal(mmap(base, SPECIMEN_DATA, protection, MAP_PRIVATE | MAP_FIXED, fd, 0),
                         base);
        close(fd);
    }
    assert_int_equal(mprotect(base, SPECIMEN_DATA, protection), 0);
    return (struct specimen){base};
}

void specimen_unload(struct specimen *specimen)
{
    munmap(specimen->base, SIZE);
}

pid_t specimen_start(const struct specimen *specimen)
{
    static volatile int *is_ready; /* the same address each time, since rsi holds it */
    if (!is_ready)
        is_ready = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    *is_ready = 0;
    pid_t pid = fork();
    if (pid == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        specimen_enter(specimen->base + SIZE - 256, is_ready);
    }
    while (!*is_ready)
        usleep(50);
    return pid;
}

void specimen_release(const struct tracee *tracee, const struct specimen *specimen)
{
    assert_ok(tracee_write(tracee, (u64)&specimen_gate, &specimen->base, sizeof(u64)));
}

void specimen_start_stopped(const struct specimen *specimen, struct tracee *tracee)
{
    pid_t pid = specimen_start(specimen);
    assert_ok(tracee_seize(tracee, pid, pid, false));
    assert_ok(tracee_interrupt(tracee));
    assert_ok(tracee_wait(tracee, true));
    specimen_release(tracee, specimen);
}

void specimen_kill(pid_t pid)
{
    kill(pid, SIGKILL);
    for (int status; waitpid(pid, &status, __WALL) == pid && WIFSTOPPED(status);)
        error_free(tracee_detach(&(struct tracee){.tid = pid}, 0));
}

u64 specimen_hash_data(const struct specimen *specimen, pid_t pid)
{
    u8 data[SPECIMEN_DATA_SIZE];
    assert_int_equal(tracee_read_some(pid, (u64)specimen->base + SPECIMEN_DATA, data, sizeof data),
                     sizeof data);
    return hash_bytes(data, sizeof data);
}

static bool starts_with_code(const struct tracee *tracee, u64 address, const char *code)
{
    u8 bytes[2];
    return tracee_read(tracee, address, bytes, 2) == 2 && memcmp(bytes, code, strlen(code)) == 0;
}

static void step(struct tracee *tracee, struct registers *registers)
{
    u64 address = registers->rip;
    do { /* a `rep` stops after each round */
        assert_ok(tracee_resume(tracee, RESUME_STEP, 0));
        assert_ok(tracee_wait(tracee, true));
        assert_int_equal(tracee->stop.signal, SIGTRAP);
        assert_ok(tracee_get_registers(tracee, registers));
    } while (registers->rip == address && starts_with_code(tracee, address, "\xf3"));
    if (starts_with_code(tracee, address, "\x0f\x05")) {
        registers->r11 &= ~(u64)TRAP_FLAG;
        assert_ok(tracee_set_registers(tracee, registers));
    }
}

void specimen_use_one_processor(void)
{
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    sched_setaffinity(0, sizeof one, &one);
}

void oracle_run(const struct specimen *specimen, struct oracle *oracle)
{
    cpu_set_t all;
    sched_getaffinity(0, sizeof all, &all);
    specimen_use_one_processor();
    struct tracee tracee;
    struct registers registers;
    specimen_start_stopped(specimen, &tracee);
    assert_ok(tracee_get_registers(&tracee, &registers));
    for (oracle->states.count = 0;; step(&tracee, &registers)) {
        assert_ok(vec_push(&oracle->states, registers));
        if (starts_with_code(&tracee, registers.rip, "\xcc"))
            break;
    }
    oracle->data_hash = specimen_hash_data(specimen, tracee.pid);
    specimen_kill(tracee.pid);
    sched_setaffinity(0, sizeof all, &all);
}

void assert_same_registers(const struct registers *actual, const struct registers *expected)
{
    struct registers a = *actual, b = *expected;
    assert_int_equal(a.rip, b.rip);
    for (unsigned i = 0; i < 16; i++)
        if (*registers_at(&a, i) != *registers_at(&b, i))
            fail_msg("register %u at %#" PRIx64 " is %#" PRIx64 ", not %#" PRIx64, i, a.rip,
                     *registers_at(&a, i), *registers_at(&b, i));
    assert_int_equal(a.eflags & ~(u64)RESUME_FLAG, b.eflags & ~(u64)RESUME_FLAG);
    assert_int_equal(a.gs_base, b.gs_base);
}
