/* What the printers of the histories share. */
#pragma once

#include "history/print/view.h"

struct printer {
    const struct history_view *view;
    struct output *output;
    struct history_thread *thread;
    bool has_items; /* in the present JSON array */

    struct gap gap; /* waits for more of its kind, if `has_gap` */
    bool has_gap;
    u64 gap_count;
    struct gap first_gap;

    struct map texts; /* what has been written of an instruction or a block, to write it again */
    struct output scratch;
    source_stack lines;
    struct arena arena;
};

static inline bool printer_is_json(const struct printer *printer)
{
    return printer->view->format == HISTORY_JSON || printer->view->format == HISTORY_CHROME;
}

static inline void printer_color(const struct printer *printer, struct output *output,
                                 enum text_color color)
{
    if (printer->view->style.has_color)
        output_color(output, &printer->view->style, color);
}

MUST_CHECK struct error *printer_show_instructions(struct printer *printer);
MUST_CHECK struct error *printer_show_calls(struct printer *printer);
MUST_CHECK struct error *printer_show_chrome_events(struct printer *printer);

MUST_CHECK struct error *printer_note_gap(struct printer *printer, const struct gap *gap);
/* Before each line or JSON item. Writes the gap that waits, and the comma. */
MUST_CHECK struct error *printer_begin_item(struct printer *printer);
MUST_CHECK struct error *printer_flush_gap(struct printer *printer);

typedef struct error *text_maker(struct printer *printer, const struct block *block,
                                 u32 instruction, struct output *text);
/* Writes what `make` does, calling it only once for each instruction. */
MUST_CHECK struct error *printer_write_once(struct printer *printer, text_maker *make,
                                            const struct block *block, u32 instruction);

/* "function+0x1c", or for nameless code "[libc.so.6]+0x2724a". Escaped for a terminal. */
void printer_write_location(struct output *output, const struct block *block, u32 instruction);
/* The members "address", "module", "function" and "offset". */
void printer_write_json_location(struct output *output, const struct block *block, u32 instruction);
void printer_write_index(struct output *output, i64 index, unsigned width);
/* Nanoseconds as a decimal number of `unit`, which is a power of ten. */
void printer_write_fraction(struct output *output, u64 nanoseconds, u64 unit, unsigned width);
