#include "history/decode/code.h"

struct error *history_code_add_process(struct history_code *code, u32 pid,
                                       struct described_process **process)
{
    struct map_entry *entry;
    TRY_ALLOC(entry = map_get(&code->described_by_pid, pid, 0));
    if (entry->value)
        return error_new("process %u is described twice", pid);
    TRY_ALLOC(*process = calloc(1, sizeof **process));
    entry->value = (uintptr_t)*process;
    return NULL;
}

void history_code_free(struct history_code *code)
{
    vec_for_each (entry, &code->described_by_pid.entries) {
        AUTO_FREE struct described_process *process = (void *)(uintptr_t)entry->value;
        if (process)
            described_process_close(process);
    }
    map_free(&code->described_by_pid);
    machine_close(code->machine);
    perf_file_close(code->file);
    kept_code_free(&code->stored);
}

struct error *history_code_space(struct history_code *code, struct code_context context,
                                 struct machine **machine, struct space **space)
{
    *machine = code->machine;
    if (!*machine) {
        struct described_process *process =
            map_find_pointer(&code->described_by_pid, context.pid, 0);
        if (!process && code->described_by_pid.entries.count)
            process = (void *)(uintptr_t)code->described_by_pid.entries.items[0].value;
        if (!process)
            return error_new("the trace describes no process");
        *machine = process->machine;
    }
    return machine_space(*machine, context.pid, context.moment, space);
}

static void narrow_to(struct validity *validity, u64 from, u64 until)
{
    validity->from = MAX(validity->from, from);
    validity->until = MIN(validity->until, until);
}

static struct error *resolve(struct history_code *code, struct code_context context, u64 address,
                             struct validity *validity, struct code_place *found)
{
    if (!code->machine)
        context.moment = 0;
    struct space *space = NULL;
    struct resolution resolution;
    TRY(history_code_space(code, context, &found->machine, &space));
    TRY(machine_resolve(found->machine, space, address, context.moment, &resolution));
    found->place = resolution.place;
    if (code->machine) {
        narrow_to(validity, resolution.validity.from, resolution.validity.until);
        validity_narrow(validity, context.moment, space->start);
        validity_narrow(validity, context.moment, space->end);
    }
    return NULL;
}

static struct kept_range find_kept(const struct history_code *code, struct code_context context,
                                   u64 address, struct validity *validity)
{
    struct kept_range kept = kept_code_find(code->live.kept ? code->live.kept : &code->stored,
                                            context.pid, context.moment, address);
    narrow_to(validity, kept.since, kept.until);
    return kept;
}

struct error *history_code_locate(struct history_code *code, struct code_context context,
                                  u64 address, struct validity *validity, struct code_place *found)
{
    /* Kept bytes were read just before they first ran. By the end of the stretch of trace that ran
     * them, the JIT may have put another function there. */
    struct kept_range kept = find_kept(code, context, address, validity);
    if (kept.data) {
        struct code_context first_run = {.pid = context.pid, .moment = kept.since};
        TRY(resolve(code, first_run, address, &(struct validity){0}, found));
        if (found->place.module->operations)
            return NULL;
    }
    return resolve(code, context, address, validity, found);
}

static struct error *read_part(struct history_code *code, struct code_context context, u64 address,
                               size_t size, struct validity *validity, u8_vec *bytes)
{
    struct kept_range kept = find_kept(code, context, address, validity);
    size = MIN(size, kept.size);
    if (kept.data)
        return vec_append(bytes, kept.data, size);
    if (code->live.read && !context.avoids_live_memory) {
        TRY(vec_reserve(bytes, size));
        bytes->count +=
            code->live.read(code->live.context, address, bytes->items + bytes->count, size);
        return NULL;
    }
    struct code_place found;
    TRY(resolve(code, context, address, validity, &found));
    struct bytes known = module_code(found.place.module, found.place.address);
    return vec_append(bytes, known.data, MIN(size, known.size));
}

struct error *history_code_read(struct history_code *code, struct code_context context, u64 address,
                                size_t size, struct validity *validity, u8_vec *bytes)
{
    for (size_t start = bytes->count, done = 0; done < size; done = bytes->count - start) {
        TRY(read_part(code, context, address + done, size - done, validity, bytes));
        if (bytes->count - start == done)
            break;
    }
    return NULL;
}

size_t history_code_copy(struct history_code *code, struct code_context context, u64 address,
                         void *buffer, size_t size)
{
    AUTO_VEC u8_vec bytes = {0};
    context.avoids_live_memory = true;
    error_discard(history_code_read(code, context, address, size, &(struct validity){0}, &bytes));
    if (bytes.count)
        memcpy(buffer, bytes.items, bytes.count);
    return bytes.count;
}
