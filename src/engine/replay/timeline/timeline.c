#include "engine/replay/timeline/timeline.h"

#include <elf.h>
#include <unistd.h>

#include "engine/replay/player/caches.h"
#include "engine/replay/timeline/moves.h"
#include "engine/replay/timeline/scan.h"
#include "engine/replay/timeline/sidetrack.h"
#include "engine/replay/timeline/synopsis_memory.h"
#include "engine/replay/timeline/travel.h"
#include "formats/mapping_name.h"
#include "kernel/auxv.h"

/* As distances of the synopsis. */
enum { WORTH_A_SHORTCUT = 50000000, PREPARED_AT_ONCE = 2000000 };

static struct error *pass_output(void *context, int stream, struct bytes text)
{
    const struct timeline *timeline = context;
    const struct timeline_move *move = timeline->listener;
    return move && move->output &&
                   timeline->main.replayer->space == space_in(timeline, &timeline->main)
               ? move->output(move->context, stream, text)
               : NULL;
}

static struct error *open_playhead(struct timeline *timeline, struct playhead *playhead)
{
    *playhead = (struct playhead){.synopsis = &timeline->synopsis, .needs = &timeline->needs};
    return playhead_open(playhead, timeline->file,
                         &(struct replayer_options){timeline->options.warnings, pass_output,
                                                    timeline, .sink = timeline->options.sink});
}

struct error *timeline_open(const struct perf_file *file, const struct timeline_options *options,
                            struct timeline **opened)
{
    OWNED(timeline) timeline = calloc(1, sizeof *timeline);
    TRY_ALLOC(timeline);
    *timeline = (struct timeline){*options, file, .program = SIZE_MAX, .shown = &timeline->main};
    TRY(checkpoints_open(&timeline->checkpoints,
                         options->sink.chunk ? 1 : options->checkpoint_bytes));
    TRY(open_playhead(timeline, &timeline->main));
    TRY(timeline_extend(timeline));
    if (!options->is_growing && !options->sink.chunk)
        TRY(journal_find_shortcuts(file, &timeline->shortcuts));
    *opened = TAKE(timeline);
    return NULL;
}

void timeline_close(struct timeline *timeline)
{
    sidetrack_free(timeline);
    checkpoints_close(&timeline->checkpoints);
    playhead_close(&timeline->preview);
    playhead_close(&timeline->main);
    timeline_points_free(&timeline->points);
    synopsis_free(&timeline->synopsis);
    vec_free(&timeline->shortcuts);
    vec_free(&timeline->needs);
    trail_free(&timeline->trail);
    free(timeline);
}

struct error *timeline_extend(struct timeline *timeline)
{
    return synopsis_extend(&timeline->synopsis, timeline->file);
}

const struct synopsis *timeline_synopsis(const struct timeline *timeline)
{
    return &timeline->synopsis;
}

static void show_main(struct timeline *timeline)
{
    timeline->shown = &timeline->main;
    playhead_close(&timeline->preview);
}

struct error *timeline_choose(struct timeline *timeline, size_t program)
{
    TRY(sidetrack_leave(timeline));
    show_main(timeline);
    timeline_points_free(&timeline->points);
    struct played_space *former =
        timeline->program == SIZE_MAX ? NULL : space_in(timeline, &timeline->main);
    timeline->program = program;
    if (former)
        TRY(timeline_points_arm(&timeline->points, former));
    if (timeline->options.is_growing || timeline->options.sink.chunk)
        return NULL;
    /* They lack the processes that the last program could do without. */
    checkpoints_clear(&timeline->checkpoints);
    timeline->is_lost |= timeline->needs.count;
    return synopsis_find_needs(&timeline->synopsis, program, &timeline->needs);
}

const struct synopsis_program *timeline_program(const struct timeline *timeline)
{
    return program_of(timeline);
}

/* Moving */

struct moment timeline_now(const struct timeline *timeline)
{
    return timeline->shown->position.now;
}

static bool leads_to(const struct synopsis *synopsis, const struct journal_shortcut *shortcut,
                     const struct synopsis_signal *signal)
{
    return shortcut->arrivals == signal->arrivals && shortcut->signal == signal->number &&
           shortcut->thread == synopsis->threads.items[signal->thread].number;
}

/* NULL unless there is one, and it saves time. */
static const struct journal_shortcut *find_shortcut(const struct timeline *timeline,
                                                    struct moment moment)
{
    const struct synopsis *synopsis = &timeline->synopsis;
    const struct synopsis_signal *signal = synopsis_signal_at(synopsis, moment);
    if (!signal || !is_own_thread(timeline, &synopsis->threads.items[signal->thread]) ||
        synopsis_distance(synopsis, moment) -
                checkpoints_find(&timeline->checkpoints, moment)->distance <
            WORTH_A_SHORTCUT)
        return NULL;
    vec_for_each (shortcut, &timeline->shortcuts) {
        size_t alike = 0;
        for (size_t i = 0; leads_to(synopsis, shortcut, signal) && i < synopsis->signals.count; i++)
            alike += leads_to(synopsis, shortcut, &synopsis->signals.items[i]);
        if (alike == 1)
            return shortcut;
    }
    return NULL;
}

static struct error *go(struct timeline *timeline, struct moment moment)
{
    if (timeline->preview.replayer && !moment_compare(moment, timeline->preview.position.now)) {
        timeline->shown = &timeline->preview;
        return NULL;
    }
    const struct journal_shortcut *shortcut = find_shortcut(timeline, moment);
    if (!shortcut) {
        TRY(travel_to(timeline, &moment));
        show_main(timeline);
        return NULL;
    }
    show_main(timeline);
    struct error *error = open_playhead(timeline, &timeline->preview);
    if (!error)
        error = playhead_take_shortcut(&timeline->preview, shortcut, moment);
    if (error)
        playhead_close(&timeline->preview);
    else
        timeline->shown = &timeline->preview;
    return error;
}

/* After a failure, with no interrupt. */
static void go_back(struct timeline *timeline, struct moment origin)
{
    struct timeline_options options = timeline->options;
    timeline->options.is_interrupted = NULL;
    if (origin.event >= program_of(timeline)->begin && origin.event <= program_of(timeline)->end)
        error_free(go(timeline, origin));
    timeline->options = options;
}

struct error *timeline_seek(struct timeline *timeline, struct moment moment)
{
    const struct synopsis_program *program = program_of(timeline);
    char name[MOMENT_NAME_SIZE];
    if (moment.event < program->begin ||
        moment_is_before((struct moment){.event = program->end}, moment))
        return error_remedy(error_new("this program has no moment %s", moment_name(moment, name)),
                            "it runs from %" PRIu64 " to %" PRIu64, program->begin, program->end);
    TRY(sidetrack_leave(timeline));
    struct moment origin = timeline_now(timeline);
    timeline->breakpoint_stop = (struct moment){0};
    struct error *error = go(timeline, moment);
    if (error)
        go_back(timeline, origin);
    return error;
}

struct error *timeline_prepare(struct timeline *timeline, bool *is_done)
{
    struct moment goal = timeline_now(timeline);
    *is_done = true;
    if (timeline->shown == &timeline->main)
        return NULL;
    TRY(travel_toward(timeline, &goal, LADDER_FINE, PREPARED_AT_ONCE));
    *is_done = !moment_is_before(timeline->main.position.now, goal);
    if (*is_done && !sidetrack_state(timeline).is_on)
        show_main(timeline);
    return NULL;
}

struct error *timeline_add_breakpoint(struct timeline *timeline, u64 address)
{
    return breakpoints_add(&timeline->points.breakpoints, address);
}

void timeline_remove_breakpoint(struct timeline *timeline, u64 address)
{
    error_free(breakpoints_remove(&timeline->points.breakpoints, NULL, address));
}

struct error *timeline_add_watchpoint(struct timeline *timeline, u64 address, u64 size,
                                      enum watch_kind kind)
{
    return timeline_points_watch(&timeline->points, (struct watch){address, size, .kind = kind},
                                 space_in(timeline, timeline->shown));
}

struct error *timeline_remove_watchpoint(struct timeline *timeline, u64 address, u64 size,
                                         enum watch_kind kind)
{
    return timeline_points_unwatch(&timeline->points, (struct watch){address, size, .kind = kind});
}

struct error *timeline_move(struct timeline *timeline, const struct timeline_move *move,
                            struct timeline_stop *stop)
{
    TRY(sidetrack_leave(timeline));
    struct moment origin = timeline_now(timeline);
    struct error *error =
        (move->is_backward ? move_backward : move_forward)(timeline, origin, move, stop);
    bool is_interrupted = error && error_number(error) == EINTR;
    /* A search that was cut short has not seen all that it has passed. */
    if (error && (move->is_backward || !is_interrupted))
        go_back(timeline, origin);
    if (error && !is_interrupted)
        return error;
    if (error_discard(error))
        *stop = (struct timeline_stop){.cause = CAUSE_INTERRUPT};
    if (timeline->shown == &timeline->main)
        show_main(timeline);
    if (!shown_thread(timeline, stop->tid))
        stop->tid =
            shown_thread(timeline, move->stepped) ? move->stepped : scan_current_tid(timeline);
    timeline->breakpoint_stop =
        stop->cause == CAUSE_BREAKPOINT ? timeline_now(timeline) : (struct moment){0};
    return NULL;
}

struct checkpoint_usage timeline_checkpoint_usage(const struct timeline *timeline)
{
    const struct checkpoints *checkpoints = &timeline->checkpoints;
    return (struct checkpoint_usage){checkpoints->all.count - 1,
                                     checkpoints_measure(checkpoints, &timeline->main),
                                     checkpoints->most_bytes};
}

/* The program at the present moment */

struct error *timeline_threads(const struct timeline *timeline, u32_vec *tids)
{
    const struct played_space *space = space_in(timeline, timeline->shown);
    for (size_t i = 0; space && i < space->threads.count; i++)
        if (space->threads.items[i]->public.pid == program_of(timeline)->pid)
            TRY(vec_push(tids, (u32)space->threads.items[i]->public.tid));
    return NULL;
}

const struct replayed_thread *timeline_thread(const struct timeline *timeline, pid_t tid)
{
    const struct played_thread *thread = shown_thread(timeline, tid);
    return thread ? &thread->public : NULL;
}

pid_t timeline_current_tid(const struct timeline *timeline)
{
    return scan_current_tid(timeline);
}

u64 timeline_instructions(const struct timeline *timeline, pid_t tid)
{
    vec_for_each (space, &timeline->shown->replayer->living)
        vec_for_each (thread, &(*space)->threads)
            if ((*thread)->public.tid == tid)
                return (*thread)->counts.instructions;
    return 0;
}

struct error *timeline_vectors(const struct timeline *timeline, pid_t tid, u8_vec *vectors)
{
    const struct played_thread *thread = shown_thread(timeline, tid);
    return thread ? members_get_vectors(thread, vectors) : error_new("there is no thread %d", tid);
}

size_t timeline_read(const struct timeline *timeline, u64 address, void *buffer, size_t size)
{
    const struct played_space *space = space_in(timeline, timeline->shown);
    ssize_t got = space ? pread(space->view.files.memory, buffer,
                                caches_part_of_program(space, address, size), (off_t)address)
                        : 0;
    return got > 0 ? (size_t)got : sidetrack_read(timeline, address, buffer, size);
}

u64 timeline_auxv_value(const struct timeline *timeline, u64 key)
{
    return auxv_value(synopsis_auxv(&timeline->synopsis, program_of(timeline)->space), key);
}

static void name_mapping(const struct timeline *timeline, struct proc_mapping *mapping)
{
    const struct replayer *replayer = timeline->shown->replayer;
    u64 size = mapping->end - mapping->start;
    mapping->inode =
        mapping->inode == replayer->sandbox.store_inode ? mapping->offset / OBJECT_SIZE_MAX : 0;
    mapping->offset = mapping->inode ? mapping->offset % OBJECT_SIZE_MAX : 0;
    mapping->device_major = mapping->device_minor = 0;
    const char *path = map_find_pointer(&replayer->paths, mapping->inode, 0);
    mapping->path = path ? path : "";
    if (played_space_has_vdso_in(space_in(timeline, timeline->shown), mapping))
        mapping->path = VDSO_MAPPING_NAME;
    else if (timeline_auxv_value(timeline, AT_RANDOM) - mapping->start < size)
        mapping->path = "[stack]";
}

struct error *timeline_mappings(const struct timeline *timeline, struct proc_maps *maps)
{
    const struct played_space *space = space_in(timeline, timeline->shown);
    if (!space)
        return error_new("the replay has no program now");
    TRY(proc_maps_read(space->process.tid, maps));
    size_t kept = 0;
    vec_for_each (mapping, &maps->mappings) {
        name_mapping(timeline, mapping);
        if (caches_part_of_program(space, mapping->start, 1))
            maps->mappings.items[kept++] = *mapping;
    }
    maps->mappings.count = kept;
    return NULL;
}

bool timeline_object_is_file(const struct timeline *timeline, u64 object, const char *path)
{
    return sandbox_object_is_file(&timeline->shown->replayer->sandbox, object, path);
}
