#include "engine/cache/call_effects.h"

#include <sys/mman.h>

void call_effects_note(const struct system_call *call, struct code_view *view)
{
    u64 address = call->arguments[0], size = call->arguments[1], result = (u64)call->result;
    switch (call->number) {
    case CALL_MMAP:
        if (!system_call_failed(call))
            code_view_forget(view, result, size);
        break;
    case CALL_MREMAP:
        if (!system_call_failed(call))
            code_view_forget(view, result, call->arguments[2]);
        code_view_forget(view, address, size);
        break;
    case CALL_MADVISE: /* which can undo what was written to a file's pages */
        if (call->arguments[2] == MADV_DONTNEED)
            code_view_forget(view, address, size);
        break;
    case CALL_MUNMAP:
    case CALL_MPROTECT:
    case CALL_PKEY_MPROTECT:
        code_view_forget(view, address, size);
        break;
    case CALL_SHMAT:
    case CALL_SHMDT:
        code_view_forget(view, 0, UINT64_MAX);
        break;
    default:
        break;
    }
}
