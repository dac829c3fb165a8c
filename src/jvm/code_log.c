#include "code_log.h"

#include <search.h>
#include <stdlib.h>

struct logged_range {
    uintptr_t start, end;
};

/* Ranges that overlap are equal. */
static int compare_ranges(const void *a, const void *b)
{
    const struct logged_range *left = a, *right = b;
    return left->end <= right->start ? -1 : left->start >= right->end;
}

static struct logged_range *find_range(struct code_log *log, struct logged_range wanted)
{
    struct logged_range **found = tfind(&wanted, &log->loaded, compare_ranges);
    return found ? *found : NULL;
}

static void forget_range(struct code_log *log, struct logged_range *range)
{
    tdelete(range, &log->loaded, compare_ranges);
    free(range);
}

static struct perfloom_error *place_for_error(struct code_log *log)
{
    return log->first_error.code ? NULL : &log->first_error;
}

int code_log_open(struct code_log *log, const struct perfloom_jit_options *options)
{
    *log = (struct code_log){.lock = PTHREAD_MUTEX_INITIALIZER};
    return perfloom_jit_open(options, &log->jit, &log->first_error);
}

static int load_locked(struct code_log *log, const struct perfloom_jit_function *function,
                       bool fills_gaps_only)
{
    struct logged_range added = {(uintptr_t)function->code,
                                 (uintptr_t)function->code + function->code_size};
    if (!log->jit || !function->code_size || (fills_gaps_only && find_range(log, added)))
        return 0;
    for (struct logged_range *old; (old = find_range(log, added));)
        forget_range(log, old);
    /* Code whose unloading could not be told later is better left without a name. */
    struct logged_range *range = malloc(sizeof *range);
    if (range)
        *range = added;
    if (!range || !tsearch(range, &log->loaded, compare_ranges)) {
        free(range);
        return 0;
    }
    struct perfloom_error *error = place_for_error(log);
    return perfloom_jit_load(log->jit, function, error) && error ? error->code : 0;
}

int code_log_load(struct code_log *log, const struct perfloom_jit_function *function,
                  bool fills_gaps_only)
{
    pthread_mutex_lock(&log->lock);
    int failure = load_locked(log, function, fills_gaps_only);
    pthread_mutex_unlock(&log->lock);
    return failure;
}

int code_log_unload(struct code_log *log, const void *code)
{
    int failure = 0;
    pthread_mutex_lock(&log->lock);
    struct logged_range *range =
        find_range(log, (struct logged_range){(uintptr_t)code, (uintptr_t)code + 1});
    if (range) {
        struct perfloom_error *error = place_for_error(log);
        if (perfloom_jit_unload(log->jit, range->start, range->end - range->start, error) && error)
            failure = error->code;
        forget_range(log, range);
    }
    pthread_mutex_unlock(&log->lock);
    return failure;
}

bool code_log_is_open(struct code_log *log)
{
    pthread_mutex_lock(&log->lock);
    bool is_open = log->jit != NULL;
    pthread_mutex_unlock(&log->lock);
    return is_open;
}

void code_log_close(struct code_log *log)
{
    pthread_mutex_lock(&log->lock);
    perfloom_jit_close(log->jit);
    log->jit = NULL;
    tdestroy(log->loaded, free);
    log->loaded = NULL;
    pthread_mutex_unlock(&log->lock);
}
