#include "code/debug_data.h"

#include <lzma.h>

#include "base/expansion.h"

enum { STEP = 256 << 10, DECODER_MEMORY = 256 << 20 };

static struct error *unpack(struct bytes packed, u8_vec *plain)
{
    SCOPED(lzma_end) lzma_stream stream = LZMA_STREAM_INIT;
    lzma_ret result = lzma_stream_decoder(&stream, DECODER_MEMORY, 0);
    stream.next_in = packed.data;
    stream.avail_in = packed.size;
    while (result == LZMA_OK && !expands_too_far(packed.size, plain->count)) {
        TRY(vec_reserve(plain, STEP));
        stream.next_out = plain->items + plain->count;
        stream.avail_out = plain->capacity - plain->count;
        result = lzma_code(&stream, LZMA_FINISH);
        plain->count = stream.total_out;
    }
    if (result == LZMA_MEM_ERROR)
        return error_no_memory();
    return result == LZMA_STREAM_END ? NULL : error_new("it is damaged, or is not in xz form");
}

struct error *debug_data_open(const struct elf_file *binary, struct debug_data *data)
{
    const struct elf_section *section = elf_file_section(binary, ".gnu_debugdata");
    if (!section)
        return NULL;
    struct error *error = unpack(section->bytes, &data->image);
    if (!error)
        error = elf_file_open_memory(
            "its content", (struct bytes){data->image.items, data->image.count}, &data->file);
    return error_context(error, "%s: cannot use .gnu_debugdata", binary->path);
}

void debug_data_close(struct debug_data *data)
{
    elf_file_close(data->file);
    vec_free(&data->image);
}
