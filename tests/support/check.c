#include "support/check.h"

#include <ftw.h>
#include <stdio.h>
#include <unistd.h>

#include "base/map.h"

void check_error(struct error *error, const char *expected, const char *file, int line)
{
    bool as_expected = expected ? error && strstr(error_message(error), expected) : !error;
    if (!as_expected)
        print_error("expected %s, got %s\n", expected ? expected : "success",
                    error ? error_message(error) : "success");
    error_free(error);
    if (!as_expected)
        _fail(file, line);
}

u64 random_next(u64 *seed)
{
    return hash_pair(++*seed, 0x5eed);
}

u64 random_below(u64 *seed, u64 limit)
{
    return random_next(seed) % limit;
}

int scratch_enter(void **state)
{
    char *folder = strdup("/tmp/perfloom-test-XXXXXX");
    *state = folder;
    return folder && mkdtemp(folder) ? chdir(folder) : -1;
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *walk)
{
    (void)status, (void)kind, (void)walk;
    return remove(path);
}

int scratch_leave(void **state)
{
    AUTO_FREE char *folder = *state;
    return nftw(folder, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
}
