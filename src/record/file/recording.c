#include "record/file/recording.h"

#include <errno.h>
#include <sys/mman.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "formats/perf_encode.h"
#include "formats/perf_file.h"
#include "record/file/jit_folder.h"
#include "record/file/kept_files.h"
#include "record/file/kept_symbols.h"
#include "record/file/kernel_symbols.h"
#include "record/runtime/leftover_watch.h"

struct recording {
    struct perf_writer *writer;
    struct perf_event first_event;
    u64 first_id;
    bool has_events, has_counts, samples_kernel;
    struct output scratch;
    struct jit_folder jit_folder;
    text_vec environment;
    struct leftover_watch leftovers;
    struct kept_files *kept;
    struct kernel_symbols kernel;
    struct recording_summary summary;
    const char *path;
    struct warnings *warnings;
};

struct error *recording_create(const char *path, struct warnings *warnings,
                               struct recording **recording)
{
    OWNED(recording) created = calloc(1, sizeof *created);
    TRY_ALLOC(created);
    created->path = path;
    created->warnings = warnings;
    TRY(perf_writer_create(path, &created->writer));
    TRY(kept_files_create(created->writer, warnings, &created->kept));
    *recording = TAKE(created);
    return NULL;
}

void recording_close(struct recording *recording)
{
    if (!recording)
        return;
    kept_files_close(recording->kept);
    jit_folder_close(&recording->jit_folder);
    vec_free(&recording->environment);
    leftover_watch_free(&recording->leftovers);
    kernel_symbols_free(&recording->kernel);
    perf_writer_close(recording->writer);
    output_close(&recording->scratch);
    free(recording);
}

struct error *recording_environment(struct recording *recording, const struct switches *switches,
                                    const char *const **variables)
{
    text_vec *environment = &recording->environment;
    recording->leftovers = leftover_watch_start(switches);
    if (switches)
        TRY(vec_append(environment, switches->environment.items, switches->environment.count));
    jit_folder_open(&recording->jit_folder, recording->path);
    TRY(vec_append(environment, recording->jit_folder.variables,
                   COUNT_OF(recording->jit_folder.variables)));
    *variables = environment->items;
    return NULL;
}

struct error *recording_add_event(struct recording *recording, const struct perf_event_attr *attr,
                                  const char *name, const u64 *ids, size_t id_count)
{
    if (!recording->has_events) {
        recording->first_event.attr = *attr;
        recording->first_id = id_count ? ids[0] : 0;
    }
    recording->has_events = true;
    recording->samples_kernel |= !attr->exclude_kernel;
    /* A reader has to know at which depth the kernel cut a stack. */
    struct perf_event_attr stored = *attr;
    i64 depth;
    if ((attr->sample_type & PERF_SAMPLE_CALLCHAIN) && !attr->sample_max_stack &&
        file_read_number("/proc/sys/kernel/perf_event_max_stack", &depth))
        stored.sample_max_stack = (u16)MIN(depth, UINT16_MAX);
    return perf_writer_add_event(recording->writer, &stored, name, ids, id_count);
}

static void describe_command_line(struct output *feature)
{
    SCOPED(file_view_close) struct file_view words = {0};
    error_discard(file_view_open("/proc/self/cmdline", &words));
    u32 count = 0;
    for (size_t i = 0; i < words.bytes.size; i++)
        count += words.bytes.data[i] == '\0';
    output_u32(feature, count);
    for (struct cursor cursor = cursor_over(words.bytes, 0); count; count--)
        perf_feature_write_text(feature, cursor_text(&cursor));
}

static void describe_host(struct perf_writer *writer)
{
    struct utsname host = {0};
    uname(&host);
    perf_feature_write_text(perf_writer_feature(writer, PERF_FEATURE_HOSTNAME), host.nodename);
    perf_feature_write_text(perf_writer_feature(writer, PERF_FEATURE_OSRELEASE), host.release);
    perf_feature_write_text(perf_writer_feature(writer, PERF_FEATURE_ARCH), host.machine);
    perf_feature_write_text(perf_writer_feature(writer, PERF_FEATURE_VERSION),
                            "perfloom " PERFLOOM_VERSION);
    struct output *cpus = perf_writer_feature(writer, PERF_FEATURE_NRCPUS);
    output_u32(cpus, (u32)sysconf(_SC_NPROCESSORS_CONF));
    output_u32(cpus, (u32)sysconf(_SC_NPROCESSORS_ONLN));
    describe_command_line(perf_writer_feature(writer, PERF_FEATURE_CMDLINE));
}

struct error *recording_begin(struct recording *recording)
{
    describe_host(recording->writer);
    TRY(perf_writer_publish(recording->writer));
    /* Until the dumps are safe in the recording, their folder is the only copy. */
    recording->jit_folder.must_stay = true;
    struct perf_mmap kernel;
    if (recording->samples_kernel && kernel_symbols_describe(recording->writer, &kernel))
        TRY(recording_add_mmap(recording, &kernel, 0));
    return NULL;
}

static struct error *observe(struct recording *recording, struct perf_record *record)
{
    struct recording_summary *summary = &recording->summary;
    record->event = &recording->first_event;
    if (record->type == PERF_RECORD_SAMPLE) {
        summary->samples++;
        TRY(kept_files_observe(recording->kept, record));
        return kernel_symbols_observe(&recording->kernel, record);
    }
    TRY(perf_record_read_origin(record));
    summary->lost += perf_record_lost_count(record);
    summary->throttles += record->type == PERF_RECORD_THROTTLE;
    TRY(kept_files_observe(recording->kept, record));
    return leftover_watch_observe(&recording->leftovers, record);
}

struct error *recording_add_record(struct recording *recording, struct bytes record)
{
    output_write(perf_writer_records(recording->writer), record.data, record.size);
    struct cursor cursor = cursor_over(record, 0);
    struct perf_record framed;
    return perf_record_frame(&cursor, &framed) ? observe(recording, &framed) : NULL;
}

static struct error *add_scratch(struct recording *recording)
{
    TRY(output_check(&recording->scratch));
    struct bytes record = output_content(&recording->scratch);
    recording->scratch.buffer.count = 0;
    return recording_add_record(recording, record);
}

static struct perf_origin origin_of(const struct recording *recording, u32 pid, u32 tid, u64 time)
{
    return (struct perf_origin){.pid = pid, .tid = tid, .time = time, .id = recording->first_id};
}

struct error *recording_add_sample(struct recording *recording, const struct perf_sample *sample)
{
    struct perf_sample identified = *sample;
    identified.origin.id = recording->first_id;
    perf_encode_sample(perf_writer_records(recording->writer), &recording->first_event.attr,
                       &identified);
    recording->summary.samples++;
    return kept_files_observe_sample(recording->kept, sample);
}

struct error *recording_add_mmap(struct recording *recording, const struct perf_mmap *mmap,
                                 u64 time)
{
    struct perf_origin origin = origin_of(recording, mmap->pid, mmap->tid, time);
    perf_encode_mmap(&recording->scratch, &recording->first_event.attr, mmap, &origin);
    return add_scratch(recording);
}

struct error *recording_add_comm(struct recording *recording, const struct perf_comm *comm,
                                 u64 time)
{
    struct perf_origin origin = origin_of(recording, comm->pid, comm->tid, time);
    perf_encode_comm(&recording->scratch, &recording->first_event.attr, comm, &origin);
    return add_scratch(recording);
}

struct error *recording_add_task(struct recording *recording, u32 type,
                                 const struct perf_task *task)
{
    struct perf_origin origin = origin_of(recording, task->pid, task->tid, task->time);
    perf_encode_task(&recording->scratch, &recording->first_event.attr, type, task, &origin);
    return add_scratch(recording);
}

struct error *recording_add_lost(struct recording *recording, u64 count)
{
    u64 body[] = {recording->first_id, count};
    struct perf_origin origin = origin_of(recording, 0, 0, clock_now());
    perf_encode_record(&recording->scratch, &recording->first_event.attr, PERF_RECORD_LOST, 0,
                       (struct bytes){(const u8 *)body, sizeof body}, &origin);
    return add_scratch(recording);
}

struct error *recording_end_round(struct recording *recording)
{
    TRY(kept_files_poll(recording->kept));
    return perf_writer_end_round(recording->writer);
}

struct error *recording_keep_file(struct recording *recording, enum perf_attachment_kind kind,
                                  u32 pid, const char *path, int fd)
{
    return kept_files_add(recording->kept, kind, pid, path, fd);
}

struct error *recording_keep_bytes(struct recording *recording, enum perf_attachment_kind kind,
                                   const char *name, struct bytes content)
{
    AUTO_CLOSE int fd = memfd_create(name, MFD_CLOEXEC);
    if (fd < 0)
        return error_system(errno, "cannot make room for %s", name);
    AUTO_OUTPUT struct output output = output_to_fd(fd, name);
    output_write(&output, content.data, content.size);
    TRY(output_finish(&output));
    lseek(fd, 0, SEEK_SET);
    recording->has_counts |= kind == PERF_ATTACHMENT_EXACT_COUNTS;
    return recording_keep_file(recording, kind, 0, name, dup(fd));
}

struct perf_writer *recording_writer(struct recording *recording)
{
    return recording->writer;
}

const struct recording_summary *recording_summary(const struct recording *recording)
{
    return &recording->summary;
}

struct error *recording_finish(struct recording *recording)
{
    struct jit_folder *folder = &recording->jit_folder;
    TRY(perf_writer_end_records(recording->writer));
    TRY(kept_files_attach(recording->kept, folder->path, &recording->summary.jit_files));
    TRY(kernel_symbols_attach(&recording->kernel, recording->writer));
    if (recording->summary.samples || recording->has_counts)
        warnings_add_error(recording->warnings,
                           error_context(kept_symbols_attach(recording->path, recording->writer),
                                         "the recording will need its binaries"));
    TRY(perf_writer_finish(recording->writer));
    leftover_watch_remove_all(&recording->leftovers);
    folder->must_stay = false;
    recording->summary.size = output_size(perf_writer_records(recording->writer));
    return NULL;
}
