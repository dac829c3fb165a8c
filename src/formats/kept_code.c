#include "formats/kept_code.h"

#include "base/cursor.h"

enum { PAGE = 4096, STORED_VERSION = 1 };

/* One statement about a part of a page. */
struct kept_bytes {
    struct kept_bytes *older;
    u64 moment;
    u16 start, end; /* within the page */
    bool is_void;
    u8 data[];
};

static struct kept_bytes *newest_of(const struct map_entry *page)
{
    return page ? (struct kept_bytes *)(uintptr_t)page->value : NULL;
}

static size_t memory_of(size_t size, bool is_void)
{
    return sizeof(struct kept_bytes) + (is_void ? 0 : size);
}

/* NULL data makes the range void. It lies within one page. */
static struct error *add_to_page(struct kept_code *code, u32 pid, u64 moment, u64 address,
                                 struct bytes bytes)
{
    struct map_entry *page;
    TRY_ALLOC(page = map_get(&code->newest_by_page, pid, address / PAGE));
    size_t memory = memory_of(bytes.size, !bytes.data);
    struct kept_bytes *kept = malloc(memory);
    TRY_ALLOC(kept);
    u16 start = address % PAGE;
    *kept = (struct kept_bytes){newest_of(page), moment, start, start + bytes.size, !bytes.data};
    if (bytes.data)
        memcpy(kept->data, bytes.data, bytes.size);
    page->value = (uintptr_t)kept;
    code->size += memory;
    return NULL;
}

struct error *kept_code_add(struct kept_code *code, u32 pid, u64 moment, u64 address,
                            struct bytes bytes)
{
    for (size_t done = 0, size; done < bytes.size; done += size) {
        size = MIN(bytes.size - done, PAGE - (address + done) % PAGE);
        TRY(add_to_page(code, pid, moment, address + done,
                        (struct bytes){bytes.data + done, size}));
    }
    return NULL;
}

struct error *kept_code_clear(struct kept_code *code, u32 pid, u64 moment, u64 start, u64 end)
{
    vec_for_each (page, &code->newest_by_page.entries) {
        u64 from = MAX(start, page->key2 * PAGE), to = MIN(end, (page->key2 + 1) * PAGE);
        if (page->key1 == pid && from < to)
            TRY(add_to_page(code, pid, moment, from, (struct bytes){NULL, to - from}));
    }
    return NULL;
}

struct kept_range kept_code_find(const struct kept_code *code, u32 pid, u64 moment, u64 address)
{
    u32 offset = address % PAGE, end = PAGE;
    u64 until = UINT64_MAX;
    const struct kept_bytes *kept = newest_of(map_find(&code->newest_by_page, pid, address / PAGE));
    for (; kept; kept = kept->older) {
        if (kept->end <= offset)
            continue;
        if (kept->moment > moment) {
            until = kept->moment;
            continue;
        }
        if (kept->start <= offset)
            return (struct kept_range){kept->is_void ? NULL : kept->data + (offset - kept->start),
                                       MIN(end, kept->end) - offset, kept->moment, until};
        end = MIN(end, kept->start);
    }
    return (struct kept_range){.size = end - offset, .until = until};
}

static bool has_moment_in(const u64_vec *moments, u64 from, u64 until)
{
    size_t low = 0, high = moments->count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (moments->items[middle] < from)
            low = middle + 1;
        else
            high = middle;
    }
    return low < moments->count && moments->items[low] < until;
}

static void prune_page(struct kept_code *code, struct kept_bytes *newest, const u64_vec *moments)
{
    u64 replaced_at[PAGE];
    memset(replaced_at, 0xff, sizeof replaced_at);
    for (struct kept_bytes **link = &newest, *kept; (kept = *link);) {
        u64 seen_until = 0;
        for (u32 i = kept->start; i < kept->end; i++) {
            seen_until = MAX(seen_until, replaced_at[i]);
            replaced_at[i] = kept->moment;
        }
        if (seen_until == UINT64_MAX || has_moment_in(moments, kept->moment, seen_until)) {
            link = &kept->older;
            continue;
        }
        *link = kept->older;
        code->size -= memory_of(kept->end - kept->start, kept->is_void);
        free(kept);
    }
}

void kept_code_prune(struct kept_code *code, const u64_vec *moments)
{
    vec_for_each (page, &code->newest_by_page.entries)
        if (newest_of(page) && newest_of(page)->older)
            prune_page(code, newest_of(page), moments);
}

static void write_entry(const struct map_entry *page, const struct kept_bytes *kept,
                        struct output *output)
{
    output_u32(output, (u32)page->key1);
    output_u16(output, kept->end - kept->start);
    output_u16(output, kept->is_void);
    output_u64(output, kept->moment);
    output_u64(output, page->key2 * PAGE + kept->start);
    if (!kept->is_void)
        output_write(output, kept->data, kept->end - kept->start);
}

struct error *kept_code_write(const struct kept_code *code, struct output *output)
{
    AUTO_VEC VEC(const struct kept_bytes *) chain = {0};
    output_u32(output, STORED_VERSION);
    vec_for_each (page, &code->newest_by_page.entries) {
        for (const struct kept_bytes *kept = newest_of(page); kept; kept = kept->older)
            TRY(vec_push(&chain, kept));
        while (chain.count)
            write_entry(page, chain.items[--chain.count], output);
    }
    return output_check(output);
}

struct error *kept_code_parse(struct kept_code *code, struct bytes stored)
{
    struct cursor cursor = cursor_over(stored, 0);
    u32 version = cursor_u32(&cursor);
    if (version > STORED_VERSION)
        return error_remedy(error_new("the kept code is of version %u", version),
                            "use a newer perfloom");
    while (cursor_left(&cursor)) {
        u32 pid = cursor_u32(&cursor);
        u16 size = cursor_u16(&cursor), is_void = cursor_u16(&cursor);
        u64 moment = cursor_u64(&cursor), address = cursor_u64(&cursor);
        struct bytes bytes = {is_void ? NULL : cursor_take(&cursor, size), size};
        if (!size || !range_fits(address % PAGE, size, PAGE))
            cursor_fail(&cursor);
        if (!cursor.failed)
            TRY(add_to_page(code, pid, moment, address, bytes));
    }
    return cursor_check(&cursor, "the kept code");
}

void kept_code_free(struct kept_code *code)
{
    vec_for_each (page, &code->newest_by_page.entries) {
        for (struct kept_bytes *kept = newest_of(page), *older; kept; kept = older) {
            older = kept->older;
            free(kept);
        }
    }
    map_free(&code->newest_by_page);
    code->size = 0;
}
