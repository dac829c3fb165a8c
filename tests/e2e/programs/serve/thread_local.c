/* Thread-local variables: the program's, libc's, and those of this file as a library (argv[1]). */
#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <stddef.h>

#ifdef LIBRARY

__thread int in_library = 30;

int touch(void)
{
    return ++in_library;
}

#else

static __thread int in_program = 10;

static void look(void)
{
}

static void *work(void *library)
{
    int (*touch)(void) = library ? (int (*)(void))dlsym(library, "touch") : NULL;
    in_program += touch ? touch() : 1;
    errno = EDOM;
    look();
    return NULL;
}

int main(int argc, char **argv)
{
    pthread_t thread;
    pthread_create(&thread, NULL, work, argc > 1 ? dlopen(argv[1], RTLD_NOW) : NULL);
    return pthread_join(thread, NULL);
}

#endif
