#include "engine/replay/recorded/spaces.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "base/file.h"
#include "engine/cache/x86/call_log.h"
#include "engine/replay/calls/x86/numbers.h"
#include "engine/replay/recorded/errands.h"
#include "engine/replay/recorded/log.h"
#include "engine/replay/recorded/turns.h"

enum { CACHE_SIZE = 128 << 20 };
enum { RULES_NONE = 1, RULES_IN_COMPANY, RULES_ALONE };

struct error *spaces_add(struct recorder *recorder, pid_t tid, const struct recorded_space *parent,
                         bool is_fork, struct recorded_space **added)
{
    TRY(vec_reserve(&recorder->spaces, 1));
    struct recorded_space *space = *added = calloc(1, sizeof *space);
    TRY_ALLOC(space);
    recorder->spaces.items[recorder->spaces.count++] = space;
    space->number = ++recorder->space_count;
    space->turn = &space->own_turn;
    space->view.knows_all_calls = true;
    if (parent) {
        TRY(confinement_inherit(&space->confinement, &parent->confinement));
        space->guards_time = parent->guards_time;
    }
    if (is_fork) {
        space->vdso = parent->vdso;
        space->heap_end = parent->heap_end;
        space->guards_identity = parent->guards_identity;
        space->has_keys = parent->has_keys;
        space->seems_hidden = parent->seems_hidden;
        space->runs_what_it_reads = parent->runs_what_it_reads;
        vec_for_each (entry, &parent->objects.entries)
            TRY(map_set(&space->objects, entry->key1, entry->key2, entry->value));
        if (parent->turn == &recorder->shared_turn || parent->must_share)
            TRY(turn_share(recorder, space));
    }
    return process_files_open(&space->view.files, tid);
}

static struct error *read_heap_start(pid_t tid, u64 *start)
{
    enum { FIELD = 47, NAME_FIELD = 2 };
    AUTO_FREE char *text = NULL;
    TRY(file_read_text(&text, "/proc/%d/stat", tid));
    const char *next = strrchr(text, ')');
    for (int field = NAME_FIELD; next && field < FIELD; field++)
        next = strchr(next + 1, ' ');
    *start = next ? align_up(strtoull(next, NULL, 10), PAGE_BYTES) : 0;
    return NULL;
}

struct error *space_prepare(struct recorded_space *space, pid_t tid)
{
    TRY(read_heap_start(tid, &space->heap_end));
    TRY(code_view_update_maps(&space->view, tid));
    vec_for_each (mapping, &space->view.maps.mappings) {
        if (same_text(mapping->path, "[heap]"))
            space->heap_end = mapping->end;
        if (same_text(mapping->path, "[vdso]"))
            TRY(vdso_patch(&space->vdso, recorded_files(space), mapping));
        space->vdso.has_legacy_page = same_text(mapping->path, "[vsyscall]"); /* which is last */
    }
    return NULL;
}

struct recorded_space *spaces_find(const struct recorder *recorder, pid_t tid)
{
    vec_for_each (thread, &recorder->threads)
        if ((*thread)->tracee->tid == tid)
            return (*thread)->space;
    return NULL;
}

static bool look_at_namespace(pid_t tid, struct stat *status)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/ns/pid", tid);
    return stat(path, status) == 0;
}

/* A thread's ids, from perfloom's namespace to its own. */
static struct error *read_ids(pid_t tid, u32_vec *ids)
{
    AUTO_FREE char *text = NULL;
    TRY(file_read_text(&text, "/proc/%d/status", tid));
    char *next = strstr(text, "\nNSpid:");
    for (next = next ? strchr(next, ':') + 1 : NULL; next && *next == '\t';)
        TRY(vec_push(ids, (u32)strtoul(next, &next, 10)));
    return NULL;
}

pid_t spaces_translate_id(const struct recorded_thread *asker, pid_t id)
{
    AUTO_VEC u32_vec own = {0};
    struct stat here, there;
    if (error_discard(read_ids(asker->tracee->tid, &own)) || own.count < 2)
        return id;
    vec_for_each (thread, &asker->recorder->threads) {
        AUTO_VEC u32_vec ids = {0};
        pid_t tid = (*thread)->tracee->tid;
        if (error_discard(read_ids(tid, &ids)) || ids.count < own.count ||
            ids.items[own.count - 1] != (u32)id)
            continue;
        if (ids.count > own.count ||
            (look_at_namespace(asker->tracee->tid, &here) && look_at_namespace(tid, &there) &&
             here.st_ino == there.st_ino))
            return tid;
    }
    return 0;
}

struct error *space_read_maps(const struct recorder *recorder, const struct recorded_space *space,
                              struct proc_maps *maps)
{
    vec_for_each (thread, &recorder->threads)
        if ((*thread)->space == space && (*thread)->state != RECORDED_DYING)
            return proc_maps_read((*thread)->tracee->tid, maps);
    return NULL;
}

struct error *space_interrupt(const struct recorder *recorder, const struct recorded_space *space,
                              bool only_diverted)
{
    vec_for_each (thread, &recorder->threads) {
        if ((*thread)->space != space || (only_diverted && !(*thread)->call.scratch.size))
            continue;
        (*thread)->is_disturbed = true;
        if (!(*thread)->tracee->is_stopped)
            TRY(tracee_unless_vanished(tracee_interrupt((*thread)->tracee)));
    }
    return NULL;
}

struct error *space_abandon(const struct recorder *recorder, struct recorded_space *space)
{
    space->is_abandoned = true;
    space->program = 0; /* it keeps its cache */
    return space_interrupt(recorder, space, false);
}

void space_add_thread(struct recorded_space *space, struct recorded_thread *thread)
{
    thread->space = space;
    space->threads++;
    space->turn->members++;
}

void space_free(struct recorder *recorder, struct recorded_space *space)
{
    size_t kept = 0;
    vec_for_each (other, &recorder->spaces)
        if (*other != space)
            recorder->spaces.items[kept++] = *other;
    recorder->spaces.count = kept;
    if (recorder->place == space)
        recorder->place = NULL;
    visit_close(&space->visit);
    if (space->cache && space->program && !confinement_has_seccomp(&space->confinement))
        cache_pool_put(&recorder->pool, space->program, space->cache);
    else if (space->cache)
        cache_close(space->cache);
    turn_forget(recorder, &space->own_turn);
    code_view_free(&space->view);
    confinement_free(&space->confinement);
    vec_free(&space->scratch);
    map_free(&space->objects);
    free(space);
}

struct error *space_remove_thread(struct recorded_thread *thread)
{
    struct recorded_space *space = thread->space;
    struct recorder *recorder = thread->recorder;
    if (visit_is_on(&space->visit) && recorded_holds_turn(thread)) /* it was killed there */
        visit_close(&space->visit);
    space_return_scratch(space, &thread->call.scratch);
    struct error *error = turn_give_up(thread);
    space->turn->members--;
    thread->space = NULL;
    recorder->subject = NULL;
    if (!--space->threads) {
        log_item(recorder, (struct item){ITEM_SPACE_END, .number = space->number});
        space_free(recorder, space);
    }
    return error;
}

/* The cache */

static struct error *make_cache(struct recorded_thread *thread)
{
    struct recorded_space *space = thread->space;
    struct recorder *recorder = thread->recorder;
    struct cache_options options = {.use = CACHE_FOR_CLOCK,
                                    .size = CACHE_SIZE,
                                    .is_locked = space->locks_memory,
                                    .confinement = &space->confinement,
                                    .doorbell_fd = recorder->doorbell};
    bool is_plain = !space->locks_memory && !confinement_has_seccomp(&space->confinement);
    space->program = is_plain ? cache_pool_program(thread->tracee->tid) : 0;
    space->view.has_current_maps = false;
    errand_find_room(thread);
    space->cache = cache_pool_take(&recorder->pool, space->program);
    if (space->cache &&
        error_discard(cache_reuse(space->cache, &options, &space->view, thread->tracee)))
        cache_close(TAKE(space->cache));
    return space->cache ? NULL
                        : cache_create(&options, &space->view, thread->tracee, &space->cache);
}

/* The program's limits are meant for itself. Only root can lift a hard one. */
static struct error *make_cache_beyond_limits(struct recorded_thread *thread)
{
    static const int kinds[] = {RLIMIT_NOFILE, RLIMIT_AS};
    struct rlimit theirs[COUNT_OF(kinds)], ours;
    pid_t pid = thread->tracee->pid;
    size_t lifted = 0;
    for (; lifted < COUNT_OF(kinds) && prlimit(pid, kinds[lifted], NULL, &theirs[lifted]) == 0 &&
           getrlimit(kinds[lifted], &ours) == 0;
         lifted++) {
        rlim_t most = theirs[lifted].rlim_max;
        if (ours.rlim_max < most || prlimit(pid, kinds[lifted], &ours, NULL) != 0)
            prlimit(pid, kinds[lifted], &(struct rlimit){most, most}, NULL);
    }
    struct error *error = make_cache(thread);
    while (lifted--)
        prlimit(pid, kinds[lifted], &theirs[lifted], NULL);
    return error;
}

static struct logged_call_rule rule_for(const struct recorder *recorder, u64 number, u32 kind)
{
    const struct call_row *row = call_row_by_number(number);
    const struct call_output *output = row->outputs;
    bool is_alone = kind == RULES_ALONE;
    if ((recorder->options.gate && !call_is_inward(number)) ||
        (recorder->has_direct_files && (row->traits & TRAIT_READS)))
        kind = RULES_NONE;
    if (kind == RULES_NONE || !(row->traits & (TRAIT_LOGGED | (is_alone ? TRAIT_LOGGED_ALONE : 0))))
        return (struct logged_call_rule){0};
    struct logged_call_rule rule = {.commands = call_logged_commands(number),
                                    .buffer = call_log_argument(output->argument),
                                    .capacity = call_log_argument(output->by),
                                    .unused = call_log_argument(output[1].argument),
                                    .size = output->size,
                                    .is_forgotten = number == SYS_close};
    if (number == SYS_open || number == SYS_openat) { /* the file may be mapped, or direct */
        rule.unused = call_log_argument(number == SYS_open ? 2 : 3);
        rule.unused_bits = (O_TRUNC | O_DIRECT) >> 8;
    }
    if (row->traits & TRAIT_WRITES)
        rule.needs = is_alone ? DESCRIPTOR_TAKES_ALONE : DESCRIPTOR_TAKES;
    if ((row->traits & TRAIT_READS) && !is_alone)
        rule.needs = DESCRIPTOR_GIVES;
    return rule;
}

void space_forget_descriptors(const struct recorded_space *space)
{
    if (space->visit.context)
        memset(call_log_descriptors(space->visit.context), 0, LOGGED_DESCRIPTORS);
}

struct error *space_ready_cache(struct recorded_thread *thread)
{
    struct recorded_space *space = thread->space;
    if (!space->cache && error_discard(make_cache(thread)))
        TRY(make_cache_beyond_limits(thread));
    if (!space->visit.context) {
        enum obstacle obstacle = OBSTACLE_NONE;
        TRY(visit_move_in(&space->visit, space->cache, &obstacle));
        if (obstacle) {
            TRY(cache_flush(space->cache));
            return space_ready_cache(thread);
        }
        space->visit.context->calls_used = space->visit.context->replays = 0;
        space->rules = 0;
        space->descriptors_of = 0;
    }
    if (space->descriptors_of != thread->tracee->pid)
        space_forget_descriptors(space);
    space->descriptors_of = thread->tracee->pid;
    u32 kind = recorded_is_alone(space) ? RULES_ALONE : RULES_IN_COMPANY;
    /* A filter must see each call where the program makes it. */
    if (thread->recorder->options.audits || confinement_has_seccomp(&space->confinement) ||
        space->confinement.dispatches || thread->storm.is_held_off)
        kind = RULES_NONE;
    for (u64 number = 0; kind != space->rules && number < LOGGED_CALL_NUMBERS; number++)
        space->cache->memory.front->rules[number] = rule_for(thread->recorder, number, kind);
    space->rules = kind;
    return NULL;
}

struct error *space_drop_cache(struct recorded_thread *thread)
{
    struct recorded_space *space = thread->space;
    if (!space->cache || space->scratch.count)
        return NULL;
    space->shuns_scratch = false;
    errand_find_room(thread);
    TRY(cache_memory_unmap(&space->cache->memory, thread->tracee));
    visit_close(&space->visit);
    cache_close(TAKE(space->cache));
    return NULL;
}

struct memory_range space_take_scratch(struct recorded_space *space, u64 size)
{
    struct memory_range taken = {0, align_up(size, PAGE_BYTES)};
    size_t index = 0;
    for (; index < space->scratch.count &&
           taken.address + taken.size > space->scratch.items[index].address;
         index++)
        taken.address = space->scratch.items[index].address + space->scratch.items[index].size;
    if (!space->cache || !range_fits(taken.address, taken.size, CACHE_SCRATCH_SIZE) ||
        error_discard(vec_reserve(&space->scratch, 1)))
        return (struct memory_range){0};
    struct memory_range *place = space->scratch.items + index;
    memmove(place + 1, place, (space->scratch.count++ - index) * sizeof *place);
    return *place = taken;
}

void space_return_scratch(struct recorded_space *space, struct memory_range *scratch)
{
    if (!scratch->size)
        return;
    struct memory_range *place = vec_floor(&space->scratch, address, scratch->address);
    memmove(place, place + 1, (size_t)(vec_last(&space->scratch) - place) * sizeof *place);
    space->scratch.count--;
    *scratch = (struct memory_range){0};
}
