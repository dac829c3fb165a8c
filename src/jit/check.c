#include "check.h"

#include "records.h"
#include "unwind.h"

/* Keeps every size and relative pointer of a function's records well within 32 bits. */
#define SIZE_LIMIT (UINT32_C(1) << 30)

static const char *find_line_fault(const struct perfloom_jit_function *function)
{
    for (size_t i = 0; i < function->line_count; i++) {
        const struct perfloom_jit_line *line = &function->lines[i];
        if (line->offset > function->code_size)
            return "a line's offset lies past the code; count it from the function's first byte";
        if (i && line->offset < line[-1].offset)
            return "its lines are not in ascending order of offset";
        if (line->frame > function->inline_count)
            return "a line's frame is not among its inlines";
    }
    for (size_t i = 0; i < function->inline_count; i++) {
        const struct perfloom_jit_inline *call = &function->inlines[i];
        if (!call->name || call->reserved)
            return "an inline has no name, or its reserved field is not 0";
        if (call->caller > i)
            return "an inline comes before its caller";
    }
    return NULL;
}

static const char *find_fault(const struct perfloom_jit_function *function)
{
    if (!function->code || !function->code_size)
        return "it has no code";
    if (function->code_size > SIZE_LIMIT)
        return "its code is larger than 1 GiB";
    if (!function->address || function->address > UINT64_MAX - function->code_size)
        return "its address is 0 or its code wraps around";
    if ((function->line_count && !function->lines) ||
        (function->inline_count && !function->inlines) ||
        (function->step_count && !function->steps) ||
        (function->eh_frame_size && !function->eh_frame))
        return "an array is NULL though its count is not 0";
    if (function->tier && strpbrk(function->tier, "[]"))
        return "its tier holds a bracket";
    if (function->piece_of - function->address < function->code_size)
        return "it is a piece of itself; leave piece_of 0 for the first piece";
    return find_line_fault(function);
}

static const char *measure(struct change *change)
{
    const struct perfloom_jit_function *function = &change->function;
    struct unwind_size unwind = {0};
    const char *fault = plj_unwind_measure(function, &unwind);
    if (fault)
        return fault;
    if (unwind.eh_frame > SIZE_LIMIT / 2)
        return "its unwind information is larger than 512 MiB";
    change->eh_frame_size = (uint32_t)unwind.eh_frame;
    change->fde_count = (uint32_t)unwind.fde_count;
    change->has_room_for_perf = function->room_after >= unwind.room;
    return NULL;
}

int plj_change_check(struct change *change, struct perfloom_error *error)
{
    const struct perfloom_jit_function *function = &change->function;
    if (change->kind != CHANGE_LOAD && change->old_address > UINT64_MAX - change->old_size)
        return plj_fail(error, EINVAL, "the range of addresses wraps around");
    if (change->kind == CHANGE_PATCH && (!change->old_address || change->old_size > SIZE_LIMIT))
        return plj_fail(error, EINVAL, "a patch is at address 0 or is larger than 1 GiB");
    if (change->kind == CHANGE_MOVE && function->existed_since)
        return plj_fail(error, EINVAL, "a move happens now, so its existed_since must be 0");
    if (has_function(change)) {
        if (!function->name || !*function->name)
            return plj_fail(error, EINVAL, "cannot describe a function without a name");
        const char *fault = find_fault(function);
        fault = fault ? fault : measure(change);
        if (fault)
            return plj_fail(error, EINVAL, "cannot describe %.200s: %s", function->name, fault);
    }
    uint64_t size = plj_records_measure(change);
    if (size > 2 * (uint64_t)SIZE_LIMIT)
        return plj_fail(error, EINVAL, "cannot describe %.200s: it takes more than 2 GiB",
                        function->name ? function->name : "a deoptimization");
    change->records_size = (uint32_t)size;
    return 0;
}
