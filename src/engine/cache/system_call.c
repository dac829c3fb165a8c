#include "engine/cache/system_call.h"

#include <sys/mman.h>

void system_call_note_effects(const struct registers *registers, struct code_view *view)
{
    u64 address = registers->rdi, size = registers->rsi, result = registers->rax;
    switch (registers->orig_rax) {
    case CALL_MMAP:
        if (!system_call_failed(result))
            code_view_forget(view, result, size);
        break;
    case CALL_MREMAP:
        if (!system_call_failed(result))
            code_view_forget(view, result, registers->rdx);
        code_view_forget(view, address, size);
        break;
    case CALL_MADVISE: /* which can undo what was written to a file's pages */
        if (registers->rdx == MADV_DONTNEED)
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
