#include "engine/replay/recorder/targets.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <stdio.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "base/file.h"
#include "engine/cache/x86/call_log.h"
#include "engine/replay/calls/x86/numbers.h"
#include "engine/replay/recorded/layout.h"
#include "engine/replay/recorded/log.h"
#include "engine/replay/recorded/objects.h"
#include "engine/replay/recorded/spaces.h"
#include "engine/replay/recorded/transfers.h"
#include "engine/replay/recorded/turns.h"
#include "engine/replay/recorder/streams.h"

static pid_t memory_behind(const struct recorded_thread *thread, const char *link,
                           const struct stat *status)
{
    struct statfs system;
    char path[PATH_MAX];
    if (!S_ISREG(status->st_mode) || status->st_size || statfs(link, &system) != 0 ||
        system.f_type != PROC_SUPER_MAGIC)
        return 0;
    path[MAX(readlink(link, path, sizeof path - 1), 0)] = '\0';
    if (!ends_with(path, "/mem"))
        return 0;
    *strrchr(path, '/') = '\0';
    pid_t pid = (pid_t)strtol(path_base(path), NULL, 10);
    struct stat ours;
    bool is_our_proc = stat("/proc/self", &ours) == 0 && ours.st_dev == status->st_dev;
    return is_our_proc ? pid : spaces_translate_id(thread, pid);
}

static bool is_mapped(const struct recorder *recorder, const struct mapped_object *object,
                      const struct recorded_space *except)
{
    vec_for_each (space, &recorder->spaces)
        if (object && *space != except && object_is_mapped_by(object, *space))
            return true;
    return false;
}

/* Lets the cache make such calls from now on. */
static struct error *trust(struct recorded_thread *thread, int descriptor,
                           const struct stat *status, bool is_written)
{
    struct recorded_space *space = thread->space;
    bool never_waits = S_ISREG(status->st_mode) || transfer_is_to_null(status);
    if (!space->visit.context || space->mixes_descriptors ||
        space->descriptors_of != thread->tracee->pid || (u32)descriptor >= LOGGED_DESCRIPTORS)
        return NULL;
    u8 *bits = &call_log_descriptors(space->visit.context)[descriptor];
    if (never_waits)
        *bits |= is_written ? DESCRIPTOR_TAKES | DESCRIPTOR_TAKES_ALONE : DESCRIPTOR_GIVES;
    else if (is_written)
        *bits |= DESCRIPTOR_TAKES_ALONE;
    return is_written && S_ISREG(status->st_mode)
               ? map_set(&thread->recorder->trusted_files, status->st_dev, status->st_ino, true)
               : NULL;
}

static struct error *aim_at_object(struct recorded_thread *thread, const struct stat *status,
                                   bool *is_ready)
{
    struct recorder *recorder = thread->recorder;
    struct mapped_object *object = objects_find(recorder, status->st_dev, status->st_ino);
    if (!is_mapped(recorder, object, NULL))
        return NULL;
    thread->call.target.object = object;
    if (!is_mapped(recorder, object, thread->space))
        return NULL;
    TRY(object_share(recorder, object, is_ready));
    TRY(turn_share(recorder, thread->space));
    *is_ready &= !thread->space->must_share;
    return NULL;
}

static struct error *aim_at_memory(struct recorded_thread *thread, pid_t pid, bool *is_ready)
{
    struct recorded_space *space = spaces_find(thread->recorder, pid);
    thread->call.target.memory_of = pid;
    if (!space || space == thread->space)
        return NULL;
    TRY(turn_share(thread->recorder, space));
    TRY(turn_share(thread->recorder, thread->space));
    *is_ready &= !space->must_share && !thread->space->must_share;
    return NULL;
}

/* Within the thread's folder of /proc. To perfloom, "self" would be itself. */
static void spell_from_root(const char *name, char *path)
{
    static const char *const aliases[][2] = {
        {"/proc/self/", ""}, {"/proc/thread-self/", ""}, {"/dev/fd/", "fd/"}, {"/", "root/"}};
    size_t i = 0;
    while (!starts_with(name, aliases[i][0]))
        i++;
    sprintf(path, "%s%s", aliases[i][1], name + strlen(aliases[i][0]));
}

/* The file that a call cuts short by its name, as perfloom can reach it. */
static bool name_truncated(const struct recorded_thread *thread, const struct system_call *call,
                           char path[PATH_MAX + DESCRIPTOR_LINK_SIZE])
{
    const u64 *arguments = call->arguments;
    bool is_at = call->number == SYS_openat || call->number == SYS_openat2;
    char name[PATH_MAX] = "";
    if (call->number != SYS_truncate && call->number != SYS_creat &&
        !(transfer_open_flags(thread, call) & O_TRUNC))
        return false;
    if (pread(recorded_files(thread->space)->memory, name, sizeof name - 1,
              (off_t)arguments[is_at]) <= 0)
        return false;
    int length = snprintf(path, DESCRIPTOR_LINK_SIZE, "/proc/%d/", thread->tracee->tid);
    if (*name == '/')
        spell_from_root(name, path + length);
    else if (is_at && (int)arguments[0] != AT_FDCWD)
        sprintf(path + length, "fd/%d/%s", (int)arguments[0], name);
    else
        sprintf(path + length, "cwd/%s", name);
    return true;
}

struct error *targets_prepare(struct recorded_thread *thread, const struct system_call *call,
                              bool *is_ready)
{
    struct data_target *target = &thread->call.target;
    char path[PATH_MAX + DESCRIPTOR_LINK_SIZE];
    struct stat status;
    unsigned argument = transfer_written_argument(call);
    *target = (struct data_target){.descriptor = (int)call->arguments[argument ? argument - 1 : 0]};
    if (call->number == SYS_process_vm_writev)
        return aim_at_memory(thread, spaces_translate_id(thread, (pid_t)call->arguments[0]),
                             is_ready);
    if (name_truncated(thread, call, path))
        return stat(path, &status) == 0 ? aim_at_object(thread, &status, is_ready) : NULL;
    bool is_read = call_row_by_number(call->number)->traits & TRAIT_READS;
    if ((!argument && !is_read) ||
        !transfer_look_at(thread->tracee->tid, target->descriptor, path, &status))
        return NULL;
    if (is_read)
        return trust(thread, target->descriptor, &status, false);
    TRY(aim_at_object(thread, &status, is_ready));
    TRY(aim_at_memory(thread, memory_behind(thread, path, &status), is_ready));
    target->stream = streams_find(thread, target->descriptor, &status);
    if (!target->stream)
        return target->object || target->memory_of
                   ? NULL
                   : trust(thread, target->descriptor, &status, true);
    return streams_prepare(thread, call, is_ready);
}

/* Afterwards */

static struct error *log_poked(struct recorded_thread *thread, struct memory_range range)
{
    struct recorded_space *space = spaces_find(thread->recorder, thread->call.target.memory_of);
    if (!space)
        return NULL;
    code_view_forget(&space->view, range.address, range.size);
    return log_memory(thread->recorder, space, ITEM_CODE, range, NULL);
}

struct error *targets_log(struct recorded_thread *thread, const struct system_call *call)
{
    const struct data_target *target = &thread->call.target;
    streams_release(thread);
    if (call->number == SYS_close || call->number == SYS_dup2 || call->number == SYS_dup3 ||
        call->number == SYS_close_range || !thread->call.row.name)
        space_forget_descriptors(thread->space);
    if (system_call_failed(call))
        return NULL;
    if (target->stream)
        TRY(streams_log(thread, call));
    if (call->number == SYS_process_vm_writev)
        return transfer_visit_vector(thread, call->arguments[3], (u64)call->result, log_poked);
    if (target->memory_of)
        return log_poked(thread, transfer_written_range(thread, call));
    if (!target->object)
        return NULL;
    char path[PATH_MAX + DESCRIPTOR_LINK_SIZE];
    AUTO_CLOSE int fd = name_truncated(thread, call, path)
                            ? open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK)
                            : object_open_descriptor(thread->tracee, target->descriptor);
    u64 size = target->object->size;
    TRY(object_log_change(thread->recorder, target->object, fd,
                          transfer_written_range(thread, call)));
    vec_for_each (space, &thread->recorder->spaces) {
        if (!object_is_mapped_by(target->object, *space))
            continue;
        code_view_forget_file(&(*space)->view, target->object->inode, 0, UINT64_MAX);
        if (target->object->size < size)
            error_free(layout_log_cut(thread->recorder, *space, target->object)); /* it has ended */
    }
    return NULL;
}
