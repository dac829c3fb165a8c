#include <elf.h>
#include <stdio.h>

#include "base/file.h"
#include "kernel/auxv.h"
#include "kernel/injection.h"

enum { SMALLEST_PAGE = 4096 };

struct error *injection_find_place(const struct tracee *tracee, u64 *address)
{
    if ((*address = tracee->stub_place))
        return NULL;
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/auxv", tracee->tid);
    SCOPED(file_view_close) struct file_view view = {0};
    TRY(file_view_open(path, &view));
    u64 start = auxv_value(view.bytes, AT_SYSINFO_EHDR);
    Elf64_Ehdr header;
    if (!start || tracee_read(tracee, start, &header, sizeof header) != sizeof header)
        return error_new("process %d has no vdso", tracee->pid);
    u64 size = header.e_shoff + (u64)header.e_shnum * header.e_shentsize;
    *address = start + align_up(size, SMALLEST_PAGE) - INJECTION_STUB_SIZE;
    return NULL;
}
