#include "history/print/printer.h"

#include "base/escape.h"

struct error *printer_note_gap(struct printer *printer, const struct gap *gap)
{
    if (printer->has_gap && printer->gap.cause == gap->cause) {
        printer->gap.instructions += gap->instructions;
        printer->gap.counts_earlier_gaps |= gap->counts_earlier_gaps;
        return NULL;
    }
    TRY(printer_flush_gap(printer));
    printer->gap = *gap;
    printer->has_gap = true;
    if (!printer->gap_count++)
        printer->first_gap = *gap;
    return NULL;
}

static void separate_item(struct printer *printer)
{
    if (printer_is_json(printer))
        output_text(printer->output, printer->has_items ? ",\n" : "\n");
    printer->has_items = true;
}

struct error *printer_flush_gap(struct printer *printer)
{
    struct output *output = printer->output;
    const struct gap *gap = &printer->gap;
    bool had_gap = printer->has_gap;
    printer->has_gap = false;
    if (!had_gap || printer->view->format > HISTORY_JSON)
        return NULL;
    AUTO_OUTPUT struct output words = {0};
    flow_gap_describe(gap, &words);
    TRY_ALLOC(output_as_text(&words));
    separate_item(printer);
    if (printer_is_json(printer)) {
        output_printf(output, "{\"gap\": \"%s\", \"message\": ", flow_gap_name(gap));
        output_json_string(output, output_as_text(&words));
        if (gap->instructions)
            output_printf(output, ", \"instructions\": %" PRIu64, gap->instructions);
        output_char(output, '}');
        return NULL;
    }
    printer_color(printer, output, COLOR_RED);
    output_text(output, "[gap: ");
    output_escaped(output, output_as_text(&words), NULL);
    if (gap->instructions)
        output_printf(output, "; %" PRIu64 " instructions are missing%s", gap->instructions,
                      gap->counts_earlier_gaps ? " here and in the gaps just before" : "");
    output_char(output, ']');
    printer_color(printer, output, COLOR_PLAIN);
    output_char(output, '\n');
    return NULL;
}

struct error *printer_begin_item(struct printer *printer)
{
    if (UNLIKELY(printer->has_gap))
        TRY(printer_flush_gap(printer));
    separate_item(printer);
    return UNLIKELY(printer->output->failure) ? output_check(printer->output) : NULL;
}

struct stored_text {
    size_t size;
    char text[];
};

struct error *printer_write_once(struct printer *printer, text_maker *make,
                                 const struct block *block, u32 instruction)
{
    struct stored_text *stored = map_find_pointer(&printer->texts, (uintptr_t)block, instruction);
    if (UNLIKELY(!stored)) {
        printer->scratch.buffer.count = 0;
        TRY(make(printer, block, instruction, &printer->scratch));
        TRY(output_check(&printer->scratch));
        struct bytes text = output_content(&printer->scratch);
        TRY_ALLOC(stored = arena_alloc(&printer->arena, sizeof *stored + text.size));
        stored->size = text.size;
        memcpy(stored->text, text.data, text.size);
        TRY(map_set(&printer->texts, (uintptr_t)block, instruction, (uintptr_t)stored));
    }
    output_write(printer->output, stored->text, stored->size);
    return NULL;
}

void printer_write_location(struct output *output, const struct block *block, u32 instruction)
{
    const struct function *function = block->function;
    u64 offset = block->offsets[instruction];
    if (function->name) {
        output_escaped(output, function->name, NULL);
        offset += block->function_offset;
    } else {
        const char *label = module_short_name(function->module);
        output_text(output, *label == '[' ? "" : "[");
        output_escaped(output, label, NULL);
        output_text(output, *label == '[' ? "" : "]");
        offset += block->place.place.address;
    }
    if (offset) {
        output_text(output, "+0x");
        output_hex(output, offset, 0);
    }
}

void printer_write_json_location(struct output *output, const struct block *block, u32 instruction)
{
    const struct function *function = block->function;
    output_printf(output, "\"address\": \"0x%" PRIx64 "\", \"module\": ",
                  block_address_of(block, instruction));
    output_json_string(output, module_shown_path(function->module));
    output_text(output, ", \"function\": ");
    if (!function->name) {
        output_text(output, "null, \"offset\": null");
        return;
    }
    output_json_string(output, function->name);
    output_printf(output, ", \"offset\": %" PRIu64,
                  block->function_offset + block->offsets[instruction]);
}

void printer_write_index(struct output *output, i64 index, unsigned width)
{
    if (index < 0)
        output_printf(output, "%*" PRIi64, (int)width, index);
    else
        output_decimal(output, (u64)index, width);
}

void printer_write_fraction(struct output *output, u64 nanoseconds, u64 unit, unsigned width)
{
    output_decimal(output, nanoseconds / unit, width);
    output_char(output, '.');
    for (u64 digit = unit / 10; digit; digit /= 10)
        output_char(output, (char)('0' + nanoseconds / digit % 10));
}
