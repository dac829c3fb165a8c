#include "record/file/process_snapshot.h"

#include <sys/mman.h>

#include "formats/mapping_name.h"

struct perf_mmap process_snapshot_mmap(pid_t pid, const struct proc_mapping *mapping)
{
    return (struct perf_mmap){
        .pid = (u32)pid,
        .tid = (u32)pid,
        .start = mapping->start,
        .size = mapping->end - mapping->start,
        .file_offset = mapping->offset,
        .device_major = mapping->device_major,
        .device_minor = mapping->device_minor,
        .inode = mapping->inode,
        .protection = mapping->protection,
        .flags = mapping->is_shared ? MAP_SHARED : MAP_PRIVATE,
        .path = *mapping->path ? mapping->path : ANONYMOUS_MAPPING_NAME,
    };
}

struct error *process_snapshot_mapping(struct recording *recording, pid_t pid,
                                       const struct proc_mapping *mapping, u64 time)
{
    struct perf_mmap mmap = process_snapshot_mmap(pid, mapping);
    return recording_add_mmap(recording, &mmap, time);
}

static struct error *describe_threads(struct recording *recording, pid_t pid, u64 time)
{
    AUTO_VEC u32_vec tids = {0};
    TRY(proc_threads(pid, &tids));
    vec_for_each (tid, &tids) {
        char name[THREAD_NAME_SIZE];
        proc_thread_name((pid_t)*tid, name);
        struct perf_comm comm = {.pid = (u32)pid, .tid = *tid, .name = name};
        TRY(recording_add_comm(recording, &comm, time));
    }
    return NULL;
}

struct error *process_snapshot(struct recording *recording, pid_t pid, u64 time)
{
    TRY(describe_threads(recording, pid, time));
    SCOPED(proc_maps_free) struct proc_maps maps = {0};
    TRY(proc_maps_read(pid, &maps));
    vec_for_each (mapping, &maps.mappings)
        if (mapping->protection & PROT_EXEC)
            TRY(process_snapshot_mapping(recording, pid, mapping, time));
    return NULL;
}
