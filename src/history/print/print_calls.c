/* The call history as an indented tree and as JSON. */
#include "base/clock.h"
#include "history/print/outline.h"
#include "history/print/printer.h"

enum { DEEPEST_INDENT = 48 };

struct call_printer {
    struct printer *printer;
    struct outline outline;
    bool has_times;
};

static const char *const entry_names[] = {
    [ENTRY_START] = "start",   [ENTRY_CALL] = "call",
    [ENTRY_RETURN] = "return", [ENTRY_JUMP] = "jump",
    [ENTRY_SIGNAL] = "signal", [ENTRY_RESUME] = "resume",
    [ENTRY_UNWIND] = "unwind", [ENTRY_STRAY_RETURN] = "stray-return",
    [ENTRY_EXEC] = "exec"};

static const char *entry_name(const struct stay *stay)
{
    return stay->entry == ENTRY_SIGNAL && is_kernel_address(stay->block->address)
               ? "kernel"
               : entry_names[stay->entry];
}

static struct error *make_location(struct printer *printer, const struct block *block,
                                   u32 instruction, struct output *text)
{
    (void)printer;
    printer_write_location(text, block, instruction);
    return NULL;
}

static struct error *make_json_location(struct printer *printer, const struct block *block,
                                        u32 instruction, struct output *text)
{
    (void)printer;
    printer_write_json_location(text, block, instruction);
    return NULL;
}

static void write_remark(const struct printer *printer, const struct stay *stay)
{
    struct output *output = printer->output;
    bool is_stray = stay->entry == ENTRY_STRAY_RETURN;
    printer_color(printer, output, is_stray ? COLOR_RED : COLOR_YELLOW);
    output_text(output, "  (");
    if (is_stray)
        output_printf(output, "stray return: to 0x%" PRIx64, stay->block->address);
    else
        output_text(output, entry_name(stay));
    if (is_stray && stay->expected)
        output_printf(output, ", not to the caller at 0x%" PRIx64, stay->expected);
    output_char(output, ')');
    printer_color(printer, output, COLOR_PLAIN);
}

static struct error *find_depth(struct call_printer *calls, const struct stay *stay, u64 *depth)
{
    *depth = 0;
    if (outline_is_new_stretch(&calls->outline, stay))
        TRY(outline_advance(&calls->outline, stay));
    *depth = (u64)MAX(stay->depth - calls->outline.base, 0);
    return NULL;
}

static struct error *write_line(void *context, const struct stay *stay)
{
    struct call_printer *calls = context;
    struct output *output = calls->printer->output;
    u64 depth;
    TRY(find_depth(calls, stay, &depth));
    TRY(printer_begin_item(calls->printer));
    printer_color(calls->printer, output, COLOR_FAINT);
    printer_write_index(output, stay->index, 11);
    printer_color(calls->printer, output, COLOR_PLAIN);
    output_char(output, ' ');
    output_decimal(output, stay->instructions, 8);
    if (calls->has_times) {
        printer_write_fraction(output, stay->start_time, NS_PER_SECOND, 8);
        printer_write_fraction(output, stay->end_time - stay->start_time, 1000, 8);
    }
    output_repeat(output, ' ', 2 + 2 * MIN(depth, DEEPEST_INDENT));
    if (depth > DEEPEST_INDENT)
        output_printf(output, "[%" PRIu64 "] ", depth);
    TRY(printer_write_once(calls->printer, make_location, stay->block, 0));
    if (stay->entry > ENTRY_RETURN)
        write_remark(calls->printer, stay);
    output_char(output, '\n');
    return NULL;
}

static struct error *write_object(void *context, const struct stay *stay)
{
    struct call_printer *calls = context;
    struct output *output = calls->printer->output;
    u64 depth;
    TRY(find_depth(calls, stay, &depth));
    TRY(printer_begin_item(calls->printer));
    output_printf(output,
                  "{\"index\": %" PRIi64 ", \"instructions\": %" PRIu64 ", \"depth\": %" PRIi64
                  ", \"entry\": \"%s\", ",
                  stay->index, stay->instructions, (i64)depth, entry_name(stay));
    TRY(printer_write_once(calls->printer, make_json_location, stay->block, 0));
    if (stay->start_time)
        output_printf(output, ", \"time_ns\": %" PRIu64 ", \"duration_ns\": %" PRIu64,
                      stay->start_time, stay->end_time - stay->start_time);
    output_char(output, '}');
    return NULL;
}

static struct error *note_gap(void *context, const struct gap *gap)
{
    return printer_note_gap(((struct call_printer *)context)->printer, gap);
}

static void call_printer_free(struct call_printer *calls)
{
    outline_free(&calls->outline);
}

struct error *printer_show_calls(struct printer *printer)
{
    struct stay_window window;
    SCOPED(call_printer_free)
    struct call_printer calls = {.printer = printer, .outline.window = &window};
    TRY(window_find_stays(printer->thread, printer->view->window, &window));
    TRY(window_has_times(&window, &calls.has_times));
    if (!printer_is_json(printer))
        output_printf(printer->output, "#     index    count%s  function\n",
                      calls.has_times ? "          time (s) length (us)" : "");
    struct stay_visitor visitor = {&calls, printer_is_json(printer) ? write_object : write_line,
                                   note_gap};
    return window_visit_stays(&window, &visitor);
}
