/* Random seccomp filters decide for perfloom as they do for the kernel. */
#include "kernel/confinement.h"

#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "support/check.h"

enum { LENGTH = 24, HEAD = 7, CALLS = 40, MEMORY_WORDS = 2 };

static struct sock_filter random_instruction(u64 *seed, u8 room)
{
    static const u16 operations[] = {BPF_ADD, BPF_SUB, BPF_MUL, BPF_OR, BPF_AND, BPF_XOR};
    static const u16 conditions[] = {BPF_JEQ, BPF_JGT, BPF_JGE, BPF_JSET};
    u16 source = random_below(seed, 2) ? BPF_X : BPF_K;
    u32 small = (u32)random_below(seed, 8), word = (u32)random_below(seed, MEMORY_WORDS);
    u32 argument = offsetof(struct seccomp_data, args) + 4 * (u32)random_below(seed, 12);
    const struct sock_filter choices[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, argument),
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, argument),
        BPF_STMT(BPF_LDX | BPF_IMM, small),
        BPF_STMT(BPF_LD | BPF_MEM, word),
        BPF_STMT(source ? BPF_ST : BPF_STX, word),
        BPF_STMT(BPF_MISC | (source ? BPF_TAX : BPF_TXA), 0),
        BPF_STMT(BPF_ALU | operations[random_below(seed, 6)] | source, small),
        BPF_STMT(BPF_ALU | (source ? BPF_LSH : BPF_RSH) | BPF_K, small),
        BPF_STMT(BPF_ALU | (source ? BPF_NEG : BPF_DIV), small + 1),
        BPF_JUMP(BPF_JMP | conditions[random_below(seed, 4)] | source, small,
                 (u8)random_below(seed, room), (u8)random_below(seed, room)),
    };
    return choices[random_below(seed, COUNT_OF(choices))];
}

/* Returns how many of the calls were allowed, or 255 at a difference. */
static int compare_with_kernel(u64 seed)
{
    struct sock_filter filter[LENGTH] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_getppid, 1, 0),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
        BPF_STMT(BPF_ST, 0),
        BPF_STMT(BPF_ST, 1),
        BPF_STMT(BPF_LDX | BPF_IMM, 3),
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args)),
        [LENGTH - 3] = BPF_JUMP(BPF_JMP | BPF_JSET | BPF_K, 1, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    for (int i = HEAD; i < LENGTH - 3; i++)
        filter[i] = random_instruction(&seed, (u8)(LENGTH - 1 - i));
    struct sock_fprog program = {LENGTH, filter};
    struct system_call installing = {
        CALL_SECCOMP, {SECCOMP_SET_MODE_FILTER, 0, (uintptr_t)&program}, 0};
    struct confinement confinement = {0};
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) ||
        prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) ||
        confinement_note_call(&confinement, &(struct tracee){.tid = getpid()}, &installing))
        return 255;
    int allowed = 0;
    for (int i = 0; i < CALLS; i++) {
        struct system_call call = {.number = SYS_getppid};
        u64 *a = call.arguments;
        for (size_t j = 0; j < CALL_ARGUMENTS; j++)
            a[j] = random_below(&seed, 8) << 32 | random_below(&seed, 8);
        bool goes_through = syscall(SYS_getppid, a[0], a[1], a[2], a[3], a[4], a[5]) >= 0;
        if (goes_through != confinement_allows(&confinement, &call))
            return 255;
        allowed += goes_through;
    }
    return allowed;
}

TEST(filters_run_as_in_the_kernel)
{
    int mixed = 0;
    for (u64 seed = 1; seed <= 200; seed++) {
        int status;
        pid_t pid = fork();
        if (pid == 0)
            _exit(compare_with_kernel(seed));
        assert_int_equal(waitpid(pid, &status, 0), pid);
        assert_true(WIFEXITED(status) && WEXITSTATUS(status) <= CALLS);
        mixed += WEXITSTATUS(status) % CALLS != 0;
    }
    assert_true(mixed > 50);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(filters_run_as_in_the_kernel)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
