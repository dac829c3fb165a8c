/* Runs a command under a seccomp filter like a container's: refuse perf|ptrace|perf,ptrace CMD...
 */
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

static int refuse(unsigned number)
{
    struct sock_filter filter[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, number, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog program = {sizeof filter / sizeof *filter, filter};
    return prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) ||
           prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program);
}

int main(int argc, char **argv)
{
    if (argc > 2 && strstr(argv[1], "ptrace")) /* which LeakSanitizer needs */
        setenv("LSAN_OPTIONS", "detect_leaks=0", 1);
    if (argc > 2 && !(strstr(argv[1], "perf") && refuse(SYS_perf_event_open)) &&
        !(strstr(argv[1], "ptrace") && refuse(SYS_ptrace)))
        execvp(argv[2], argv + 2);
    perror("refuse");
    return 126;
}
