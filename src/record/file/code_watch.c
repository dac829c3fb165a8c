#include "record/file/code_watch.h"

#include "base/clock.h"
#include "kernel/tracee.h"

/* A look at a window takes about 2 microseconds, so this keeps it to 2% of a core. */
enum { PAUSE_NS_PER_WINDOW = 100000, MOST_WINDOWS = 1 << 16, MOST_RANGES = 64 };

struct error *code_watch_add_memory(struct code_watch *watch, struct address_range range)
{
    vec_for_each (known, &watch->memory) {
        bool is_last_resort =
            watch->memory.count == MOST_RANGES && known == vec_last(&watch->memory);
        if (is_last_resort || (range.start <= known->end && known->start <= range.end)) {
            *known =
                (struct address_range){MIN(known->start, range.start), MAX(known->end, range.end)};
            return NULL;
        }
    }
    return vec_push(&watch->memory, range);
}

struct error *code_watch_add_sample(struct code_watch *watch, u64 address, u64 time)
{
    bool is_generated = false;
    vec_for_each (range, &watch->memory)
        is_generated |= address >= range->start && address < range->end;
    address = align_down(address, PERF_CODE_WINDOW);
    if (!is_generated || watch->windows.count == MOST_WINDOWS)
        return NULL;
    const struct map_entry *known = map_find(&watch->by_address, address, 0);
    if (!known) {
        TRY(map_set(&watch->by_address, address, 0, watch->windows.count));
        return vec_push(&watch->windows,
                        (struct watched_window){.look = {.address = address, .from = time}});
    }
    /* The samples of different processors come in no order. */
    struct perf_code_look *look = &watch->windows.items[known->value].look;
    if (!look->changed)
        look->from = MIN(look->from, time);
    return NULL;
}

static void look_at(struct code_watch *watch, u32 pid, struct watched_window *window)
{
    struct perf_code_look *look = &window->look;
    u8 bytes[PERF_CODE_WINDOW];
    u64 now = clock_now(), changed = 0;
    if (tracee_read_some((pid_t)pid, look->address, bytes, sizeof bytes) != sizeof bytes)
        return;
    for (size_t at = 0; look->until && at < sizeof bytes; at += PERF_CODE_WORD)
        if (memcmp(bytes + at, window->bytes + at, PERF_CODE_WORD) != 0)
            changed |= UINT64_C(1) << at / PERF_CODE_WORD;
    if (changed) {
        output_write(&watch->ended, look, sizeof *look);
        *look = (struct perf_code_look){.address = look->address, .from = now, .changed = changed};
    }
    look->until = MAX(now, look->from);
    memcpy(window->bytes, bytes, sizeof bytes);
}

void code_watch_poll(struct code_watch *watch, u32 pid, bool is_urgent)
{
    bool is_due = is_urgent || clock_now() >= watch->next_look;
    for (size_t i = is_due ? 0 : watch->seen_count; i < watch->windows.count; i++)
        look_at(watch, pid, &watch->windows.items[i]);
    watch->seen_count = watch->windows.count;
    if (is_due)
        watch->next_look = clock_now() + watch->windows.count * PAUSE_NS_PER_WINDOW;
}

struct error *code_watch_finish(struct code_watch *watch, struct bytes *looks)
{
    vec_for_each (window, &watch->windows)
        if (window->look.until)
            output_write(&watch->ended, &window->look, sizeof window->look);
    vec_free(&watch->windows);
    vec_free(&watch->memory);
    map_free(&watch->by_address);
    *looks = output_content(&watch->ended);
    return output_check(&watch->ended);
}

void code_watch_free(struct code_watch *watch)
{
    vec_free(&watch->memory);
    vec_free(&watch->windows);
    map_free(&watch->by_address);
    output_close(&watch->ended);
}
