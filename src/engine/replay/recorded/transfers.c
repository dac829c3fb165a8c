#include "engine/replay/recorded/transfers.h"

#include <linux/falloc.h>
#include <stdio.h>
#include <sys/sysmacros.h>

#include "base/file.h"
#include "engine/replay/calls/x86/numbers.h"

bool transfer_look_at(pid_t tid, int descriptor, char link[DESCRIPTOR_LINK_SIZE],
                      struct stat *status)
{
    snprintf(link, DESCRIPTOR_LINK_SIZE, "/proc/%d/fd/%d", tid, descriptor);
    return stat(link, status) == 0;
}

bool transfer_is_to_null(const struct stat *status)
{
    return S_ISCHR(status->st_mode) && status->st_rdev == makedev(1, 3);
}

unsigned transfer_written_argument(const struct system_call *call)
{
    switch (call->number) {
    case SYS_tee:
        return 2;
    case SYS_splice:
    case SYS_copy_file_range:
        return 3;
    case SYS_sendfile:
    case SYS_vmsplice:
    case SYS_ftruncate:
    case SYS_fallocate:
        return 1;
    default:
        return call_row_by_number(call->number)->traits & TRAIT_WRITES ? 1 : 0;
    }
}

u64 transfer_open_flags(const struct recorded_thread *thread, const struct system_call *call)
{
    u64 flags = 0;
    if (call->number == SYS_open || call->number == SYS_openat)
        return call->arguments[call->number == SYS_open ? 1 : 2];
    if (call->number == SYS_openat2)
        process_files_read(recorded_files(thread->space), call->arguments[2], &flags, sizeof flags);
    return flags;
}

u64 transfer_end(const struct recorded_thread *thread, int descriptor, u64 pointer)
{
    u64 end = 0;
    AUTO_FREE char *text = NULL;
    if (pointer)
        process_files_read(recorded_files(thread->space), pointer, &end, sizeof end);
    else if (!error_discard(
                 file_read_text(&text, "/proc/%d/fdinfo/%d", thread->tracee->tid, descriptor)))
        end = strtoull(text + strcspn(text, "0123456789"), NULL, 10);
    return end;
}

struct memory_range transfer_written_range(const struct recorded_thread *thread,
                                           const struct system_call *call)
{
    const u64 *arguments = call->arguments;
    u64 size = (u64)call->result, pointer = 0;
    if (call->number == SYS_fallocate)
        return (struct memory_range){
            arguments[2], arguments[1] & (FALLOC_FL_COLLAPSE_RANGE | FALLOC_FL_INSERT_RANGE)
                              ? UINT64_MAX
                              : arguments[3]};
    if (call->number == SYS_ftruncate || !transfer_written_argument(call))
        return (struct memory_range){0};
    if (call->number == SYS_pwrite64 || call->number == SYS_pwritev ||
        (call->number == SYS_pwritev2 && arguments[3] != UINT64_MAX))
        return (struct memory_range){arguments[3], size};
    if (call->number == SYS_splice || call->number == SYS_copy_file_range)
        pointer = arguments[3];
    return (struct memory_range){
        transfer_end(thread, thread->call.target.descriptor, pointer) - size, size};
}

struct error *transfer_visit_vector(struct recorded_thread *thread, u64 array, u64 size,
                                    struct error *(*visit)(struct recorded_thread *,
                                                           struct memory_range))
{
    for (struct memory_range part;
         size && process_files_read(recorded_files(thread->space), array, &part, sizeof part);
         array += sizeof part) {
        part.size = MIN(part.size, size);
        size -= part.size;
        TRY(visit(thread, part));
    }
    return NULL;
}
