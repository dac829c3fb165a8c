#include "record/branches/live_code.h"

#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "formats/mapping_name.h"
#include "kernel/proc_maps.h"
#include "record/branches/stack_capture.h"
#include "space/described_process.h"
#include "space/stack_walker.h"

/* Mappings are read again since a library may be replaced, and sooner if code is missing from them.
 * The binaries are read again if they have changed, or so that what is cached does not grow for
 * ever. */
enum { LIFETIME_MS = 2000, SHORTEST_LIFETIME_MS = 5, BINARIES_LIFETIME_MS = 30000 };

struct live_process {
    pid_t pid;
    ino_t program; /* changes at an exec */
    u64 opened_at, read_at, used_at;
    char root[32];
    struct search_paths paths;
    struct proc_maps maps;
    struct described_process described;
    struct stack_walker walker;
    struct map escapes; /* by address */
};

static void live_process_close(struct live_process *process)
{
    if (!process)
        return;
    map_free(&process->escapes);
    stack_walker_free(&process->walker);
    described_process_close(&process->described);
    proc_maps_free(&process->maps);
    free(process);
}
DEFINE_OWNED(live_process, live_process_close);

/* JIT code is left to frame pointers: reading a growing jitdump again and again costs too much. */
static bool is_binary(const struct proc_mapping *mapping)
{
    return (mapping->protection & PROT_EXEC) && !mapping->is_shared && mapping->path[0] == '/' &&
           !mapping_is_anonymous(mapping->path);
}

static u64 hash_of_binaries(const struct proc_maps *maps)
{
    u64 hash = 0;
    vec_for_each (mapping, &maps->mappings)
        if (is_binary(mapping))
            hash = hash_pair(hash_pair(hash ^ mapping->start, mapping->end),
                             hash_pair(mapping->inode, mapping->offset));
    return hash;
}

static struct error *describe_binaries(struct live_process *process)
{
    AUTO_VEC VEC(struct perf_mmap) binaries = {0};
    vec_for_each (mapping, &process->maps.mappings)
        if (is_binary(mapping))
            TRY(vec_push(&binaries, (struct perf_mmap){.start = mapping->start,
                                                       .size = mapping->end - mapping->start,
                                                       .file_offset = mapping->offset,
                                                       .path = mapping->path}));
    return described_process_open(&process->described, (u32)process->pid, binaries.items,
                                  binaries.count, &process->paths, NULL);
}

static struct error *read_process(pid_t pid, pid_t tid, ino_t program,
                                  struct live_process **process)
{
    OWNED(live_process) read = malloc(sizeof *read);
    TRY_ALLOC(read);
    *read = (struct live_process){.pid = pid, .program = program, .read_at = clock_now()};
    read->opened_at = read->read_at;
    snprintf(read->root, sizeof read->root, "/proc/%d/root", pid);
    read->paths.sysroot = read->root;
    if (error_discard(proc_maps_read(tid, &read->maps)))
        proc_maps_free(&read->maps);
    TRY(describe_binaries(read));
    read->walker.machine = read->described.machine;
    *process = TAKE(read);
    return NULL;
}

/* The process's own slot, or a free one, or the one that has been idle longest. */
static struct live_process **slot_for(struct live_code *code, pid_t pid)
{
    struct live_process **idlest = code->processes;
    for (struct live_process **slot = idlest; slot < code->processes + LIVE_PROCESS_LIMIT; slot++) {
        if (!*slot || (*slot)->pid == pid)
            return slot;
        if ((*slot)->used_at < (*idlest)->used_at)
            idlest = slot;
    }
    return idlest;
}

bool live_process_has_code_at(const struct live_process *process, u64 address)
{
    const struct proc_mapping *mapping = proc_maps_find(&process->maps, address);
    return mapping && (mapping->protection & PROT_EXEC);
}

/* False if it needs more than new mappings. */
static bool bring_up_to_date(struct live_process *process, pid_t tid, ino_t program, u64 address)
{
    if (!program)
        return true; /* it has ended, so there is nothing newer to read */
    u64 now = clock_now();
    if (process->program != program || now - process->opened_at > BINARIES_LIFETIME_MS * NS_PER_MS)
        return false;
    u64 lifetime_ms =
        live_process_has_code_at(process, address) ? LIFETIME_MS : SHORTEST_LIFETIME_MS;
    if (now - process->read_at < lifetime_ms * NS_PER_MS)
        return true;
    u64 before = hash_of_binaries(&process->maps);
    process->read_at = now;
    return !error_discard(proc_maps_read(tid, &process->maps)) &&
           hash_of_binaries(&process->maps) == before;
}

/* A server's forked workers may be more than there are slots. They all have the same binaries, so
 * one takes those of another in place of opening its own. */
static bool take_over_sibling(struct live_code *code, pid_t pid, pid_t tid, ino_t program,
                              struct live_process **process)
{
    SCOPED(proc_maps_free) struct proc_maps maps = {0};
    if (!program || error_discard(proc_maps_read(tid, &maps)))
        return false;
    for (size_t i = 0; i < LIVE_PROCESS_LIMIT; i++) {
        struct live_process *sibling = code->processes[i];
        if (sibling->program != program ||
            hash_of_binaries(&sibling->maps) != hash_of_binaries(&maps))
            continue;
        struct proc_maps former = sibling->maps;
        sibling->maps = maps;
        maps = former;
        sibling->pid = pid;
        sibling->read_at = sibling->used_at = clock_now();
        snprintf(sibling->root, sizeof sibling->root, "/proc/%d/root", pid);
        *process = sibling;
        return true;
    }
    return false;
}

struct error *live_code_find(struct live_code *code, pid_t pid, pid_t tid, u64 address,
                             struct live_process **process)
{
    char path[32];
    struct stat status;
    snprintf(path, sizeof path, "/proc/%d/exe", tid);
    ino_t program = stat(path, &status) == 0 ? status.st_ino : 0;
    struct live_process **slot = slot_for(code, pid);
    if (*slot && (*slot)->pid != pid && take_over_sibling(code, pid, tid, program, process))
        return NULL;
    if (!*slot || (*slot)->pid != pid || !bring_up_to_date(*slot, tid, program, address)) {
        struct live_process *fresh;
        TRY(read_process(pid, tid, program, &fresh));
        live_process_close(*slot);
        *slot = fresh;
        code->openings++;
    }
    (*slot)->used_at = clock_now();
    *process = *slot;
    return NULL;
}

void live_code_free(struct live_code *code)
{
    for (size_t i = 0; i < LIVE_PROCESS_LIMIT; i++)
        live_process_close(TAKE(code->processes[i]));
}

struct error *live_process_unwind(struct live_process *process, const struct registers *registers,
                                  struct bytes stack, u64_vec *returns, bool *is_whole)
{
    static const struct perf_event event = {
        .attr = {.sample_type = PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER,
                 .sample_regs_user = SAMPLED_REGISTERS}};
    u64 values[SAMPLED_REGISTER_COUNT];
    sampled_registers_fill(registers, values);
    struct perf_sample sample = {.event = &event,
                                 .origin = {.pid = process->described.space->pid},
                                 .cpumode = PERF_RECORD_MISC_USER,
                                 .register_abi = PERF_SAMPLE_REGS_ABI_64,
                                 .registers = {(const u8 *)values, sizeof values},
                                 .stack = stack};
    struct stack_walker *walker = &process->walker;
    TRY(stack_walk(walker, &sample, 0));
    *is_whole = walker->end == STACK_COMPLETE && !walker->first_guess;
    /* The walker points into each call, and a call chain has the address after it. */
    for (size_t i = 1; i < walker->frames.count; i++)
        TRY(vec_push(returns, walker->frames.items[i].address + 1));
    return NULL;
}

struct error *live_process_place(struct live_process *process, u64 address, struct place *place)
{
    struct resolution resolution;
    TRY(machine_resolve(process->described.machine, process->described.space, address, 0,
                        &resolution));
    *place = resolution.place;
    return NULL;
}

/* Such a jump is a return by other means, and its unwind rule says so: the return address is in the
 * register that it jumps through. */
struct error *live_process_is_escape(struct live_process *process, u64 address, bool *is_escape)
{
    const struct map_entry *known = map_find(&process->escapes, address, 0);
    if (known) {
        *is_escape = known->value;
        return NULL;
    }
    struct place place;
    struct unwind_row row = {0};
    TRY(live_process_place(process, address, &place));
    TRY(module_unwind_row(place.module, place.address, &row));
    *is_escape = row.is_known && row.registers[UNWIND_PC].kind == RULE_IN_REGISTER;
    return map_set(&process->escapes, address, 0, *is_escape);
}

struct error *live_process_function(struct live_process *process, u64 address, u64 *function)
{
    struct place place;
    struct symbol symbol = {0};
    TRY(live_process_place(process, address, &place));
    TRY(module_symbol(place.module, place.address, &symbol));
    *function = symbol.name ? hash_bytes(symbol.name, strcspn(symbol.name, ".")) : 0;
    return NULL;
}
