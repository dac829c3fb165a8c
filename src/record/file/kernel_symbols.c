#include "record/file/kernel_symbols.h"

#include "base/file.h"
#include "formats/kallsyms.h"
#include "formats/mapping_name.h"
#include "kernel/host.h"

bool kernel_symbols_describe(struct perf_writer *writer, struct perf_mmap *mapping)
{
    struct build_id id = host_kernel_build_id();
    if (id.size)
        perf_writer_add_build_id(writer, KERNEL_MAPPING_NAME, &id, true);
    u64 start = host_kernel_text_address();
    *mapping = (struct perf_mmap){.pid = PERF_NO_ID,
                                  .start = start,
                                  .size = UINT64_MAX - start,
                                  .file_offset = start,
                                  .path = KERNEL_MAPPING_NAME "_text"};
    return start != 0;
}

static struct error *note_address(struct kernel_symbols *kernel, u64 address)
{
    bool is_kernel = (i64)address < 0 && address < (u64)PERF_CONTEXT_MAX;
    return is_kernel ? map_add(&kernel->addresses, address, 0, 1) : NULL;
}

struct error *kernel_symbols_observe(struct kernel_symbols *kernel,
                                     const struct perf_record *sample_record)
{
    if ((sample_record->misc & PERF_RECORD_MISC_CPUMODE_MASK) != PERF_RECORD_MISC_KERNEL)
        return NULL;
    struct perf_sample sample;
    TRY(perf_sample_parse(sample_record, &sample));
    for (size_t at = 0; at < sample.callchain.size; at += sizeof(u64))
        TRY(note_address(kernel, load_u64(sample.callchain.data + at)));
    for (size_t i = 0; i < perf_sample_branch_count(&sample); i++) {
        TRY(note_address(kernel, perf_sample_branch(&sample, i).from));
        TRY(note_address(kernel, perf_sample_branch(&sample, i).to));
    }
    return note_address(kernel, sample.ip);
}

/* Marks the symbols at and before `address`, which may be a return address, and the next one,
 * which gives them their end. */
static void mark_neighbours(const kallsym_vec *symbols, u64 address, bool *is_wanted)
{
    size_t next = count_up_to(symbols->items, symbols->count, address, address);
    size_t first = count_up_to(symbols->items, symbols->count, address, address - 1);
    first -= first > 0;
    while (first && symbols->items[first - 1].address == symbols->items[first].address)
        first--;
    for (size_t i = first; i <= next && i < symbols->count; i++)
        is_wanted[i] = true;
}

struct error *kernel_symbols_attach(const struct kernel_symbols *kernel, struct perf_writer *writer)
{
    SCOPED(file_view_close) struct file_view text = {0};
    if (!kernel->addresses.entries.count || error_discard(file_view_open("/proc/kallsyms", &text)))
        return NULL;
    AUTO_VEC kallsym_vec symbols = {0};
    TRY(kallsyms_parse(text.bytes, &symbols));
    if (!symbols.count)
        return NULL;
    AUTO_FREE bool *is_wanted = calloc(symbols.count, sizeof *is_wanted);
    TRY_ALLOC(is_wanted);
    vec_for_each (entry, &kernel->addresses.entries)
        mark_neighbours(&symbols, entry->key1, is_wanted);

    AUTO_OUTPUT struct output lines = {0};
    vec_for_each (symbol, &symbols)
        if (is_wanted[symbol - symbols.items])
            output_printf(&lines, "%016" PRIx64 " %c %.*s\n", symbol->address, symbol->type,
                          (int)symbol->name_length, symbol->name);
    TRY(output_check(&lines));
    perf_writer_attach(writer, &(struct perf_attachment){.kind = PERF_ATTACHMENT_KALLSYMS,
                                                         .path = KERNEL_MAPPING_NAME,
                                                         .content = output_content(&lines)});
    return NULL;
}

void kernel_symbols_free(struct kernel_symbols *kernel)
{
    map_free(&kernel->addresses);
}
