/* For debugging at -O0. The tests find a line by the name in its comment. The argument says what
 * to do after the first part: crash, signal, spin, block, exec, fork or vectors. */
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

volatile int total;
volatile int may_leave;

static int factorial(int n)
{                                /* @factorial_begin */
    if (n < 2)                   /* @factorial_test */
        return 1;                /* @factorial_base */
    int rest = factorial(n - 1); /* @factorial_call */
    return n * rest;             /* @factorial_return */
} /* @factorial_end */

static void note(int value)
{
    total += value; /* @note */
} /* @note_end */

static void on_signal(int number)
{
    note(number); /* @handler */
}

static void dispatch(void (*callback)(int))
{
    callback(1); /* @dispatch */
}

static void spin(void)
{
    while (!may_leave) /* @spin */
        total = 1;     /* @spin_body */
}

static void use_vectors(void)
{
    int in[8] = {1, 2, 3, 4, 5, 6, 7, 8}, out[8];
    __asm__ volatile("vmovdqu %1, %%ymm3; fld1; vectors_loaded: fstp %%st; vmovdqu %%ymm3, %0"
                     : "=m"(out)
                     : "m"(in));
    printf("vector %d %d\n", out[0], out[7]);
}

static void act(const char *what, char *self)
{
    int status = 0;
    if (strcmp(what, "crash") == 0)
        dispatch(NULL); /* @crash */
    if (strcmp(what, "signal") == 0)
        raise(SIGUSR1);            /* @raise */
    if (strcmp(what, "spin") == 0) /* @after_raise */
        spin();
    if (strcmp(what, "block") == 0)
        total = (int)read(STDIN_FILENO, &status, 1);
    if (strcmp(what, "exec") == 0)
        execl(self, self, NULL);
    if (strcmp(what, "vectors") == 0)
        use_vectors();
    if (strcmp(what, "fork") == 0 && fork() == 0)
        _exit(factorial(3));
    if (strcmp(what, "fork") == 0 && wait(&status) > 0)
        printf("child status %d\n", status >> 8);
}

int main(int argc, char **argv)
{
    signal(SIGUSR1, on_signal);            /* @first */
    int product = factorial(4);            /* @compute */
    note(product);                         /* @store */
    act(argc > 1 ? argv[1] : "", argv[0]); /* @act */
    printf("total %d\n", total);           /* @print */
    return 7;
}
