#include "code/debuginfod.h"

#include <dlfcn.h>
#include <errno.h>

#include "base/file.h"

#define LIBRARY "libdebuginfod.so.1"

/* Loaded on demand, since it brings thirty libraries that would slow the start of every command. */
struct debuginfod_calls {
    void *(*begin)(void);
    int (*find_debuginfo)(void *client, const u8 *build_id, int size, char **path);
    void (*end)(void *client);
};

static struct error *load_calls(struct debuginfod_calls *calls)
{
    void *library = dlopen(LIBRARY, RTLD_LAZY | RTLD_NODELETE);
    if (library) {
        calls->begin = dlsym(library, "debuginfod_begin");
        calls->find_debuginfo = dlsym(library, "debuginfod_find_debuginfo");
        calls->end = dlsym(library, "debuginfod_end");
        dlclose(library);
    }
    if (calls->begin && calls->find_debuginfo && calls->end)
        return NULL;
    return error_remedy(error_new("DEBUGINFOD_URLS is set, but " LIBRARY " cannot be loaded"),
                        "install it (on Debian: libdebuginfod1)");
}

struct error *debuginfod_open(const struct elf_file *binary, struct elf_file **debug_file)
{
    *debug_file = NULL;
    const char *servers = getenv("DEBUGINFOD_URLS");
    const struct build_id *id = &binary->build_id;
    if (!servers || !servers[strspn(servers, " ")] || !id->size)
        return NULL;
    struct debuginfod_calls calls = {0};
    TRY(load_calls(&calls));
    void *client;
    TRY_ALLOC(client = calls.begin());
    AUTO_FREE char *path = NULL;
    AUTO_CLOSE int fd = calls.find_debuginfo(client, id->bytes, id->size, &path);
    calls.end(client);
    if (fd == -ENOENT)
        return NULL;
    if (fd < 0)
        return error_remedy(error_system(-fd, "cannot fetch debug files from %s", servers),
                            "correct DEBUGINFOD_URLS, or unset it");
    OWNED(elf_file) fetched = NULL;
    TRY(elf_file_open(path, &fetched));
    if (!build_id_equal(id, &fetched->build_id))
        return error_new("%s is from another build than %s, so it is not used", path, binary->path);
    *debug_file = TAKE(fetched);
    return NULL;
}
