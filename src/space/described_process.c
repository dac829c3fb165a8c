#include "space/described_process.h"

#include <sys/mman.h>
#include <sys/utsname.h>
#include <time.h>

#include "formats/perf_encode.h"
#include "formats/perf_writer.h"
#include "kernel/proc_maps.h"

static const struct perf_event_attr attr = {
    .size = sizeof attr,
    .sample_type = PERF_SAMPLE_TID | PERF_SAMPLE_TIME,
    .sample_id_all = true,
    .use_clockid = true,
    .clockid = CLOCK_MONOTONIC,
};

/* The mappings go through a small perf.data in memory, so that there is one way to read them. */
static void start_records(struct output *records)
{
    output_u64(records, PERF_FILE_MAGIC);
    output_u64(records, PERF_PIPE_HEADER_SIZE);
    perf_encode_record(records, NULL, PERF_RECORD_HEADER_ATTR, 0,
                       (struct bytes){(const u8 *)&attr, sizeof attr}, NULL);
}

static void add_mapping(struct output *records, u32 pid, struct perf_mmap mapping)
{
    mapping.pid = mapping.tid = pid;
    mapping.protection |= PROT_EXEC;
    perf_encode_mmap(records, &attr, &mapping, &(struct perf_origin){.pid = pid, .tid = pid});
}

static struct error *read_records(struct described_process *process, u32 pid,
                                  const struct search_paths *paths, struct warnings *warnings)
{
    TRY(output_check(&process->records));
    TRY(perf_file_open_memory("the process's mappings", output_content(&process->records), warnings,
                              &process->file));
    TRY(machine_open(process->file, paths, &process->machine));
    return machine_space(process->machine, pid, 0, &process->space);
}

struct error *described_process_open(struct described_process *process, u32 pid,
                                     const struct perf_mmap *mappings, size_t count,
                                     const struct search_paths *paths, struct warnings *warnings)
{
    start_records(&process->records);
    for (size_t i = 0; i < count; i++)
        add_mapping(&process->records, pid, mappings[i]);
    return read_records(process, pid, paths, warnings);
}

/* It vouches for this kernel's vdso. */
static struct error *add_kernel_release(struct output *records)
{
    struct utsname host = {0};
    uname(&host);
    AUTO_OUTPUT struct output feature = {0};
    output_u64(&feature, PERF_FEATURE_OSRELEASE);
    perf_feature_write_text(&feature, host.release);
    perf_encode_record(records, NULL, PERF_RECORD_HEADER_FEATURE, 0, output_content(&feature),
                       NULL);
    return output_check(&feature);
}

struct error *described_process_open_live(struct described_process *process, u32 pid,
                                          const struct search_paths *paths,
                                          struct warnings *warnings)
{
    SCOPED(proc_maps_free) struct proc_maps maps = {0};
    TRY(proc_maps_read((pid_t)pid, &maps));
    start_records(&process->records);
    TRY(add_kernel_release(&process->records));
    vec_for_each (mapping, &maps.mappings)
        if (mapping->protection & PROT_EXEC)
            add_mapping(&process->records, pid,
                        (struct perf_mmap){.start = mapping->start,
                                           .size = mapping->end - mapping->start,
                                           .file_offset = mapping->offset,
                                           .path = mapping->path});
    return read_records(process, pid, paths, warnings);
}

void described_process_close(struct described_process *process)
{
    machine_close(process->machine);
    perf_file_close(process->file);
    output_close(&process->records);
    *process = (struct described_process){0};
}
