#include "report/annotate/listing_text.h"

#include "base/escape.h"
#include "code/demangle.h"
#include "code/jit_module.h"
#include "report/profile/deoptimizations.h"

enum { SHARE_WIDTH = 8, COUNT_WIDTH = 9, MNEMONIC_WIDTH = 7, NOTE_COLUMN = 24 };
enum { HOT_LINES = 3, FEWEST_FOLDED = 3 };

struct listing_printer {
    const struct listing *listing;
    const struct source_files *sources;
    const struct listing_text_options *options;
    struct output *output;
    struct output line; /* the part that may be cut to fit */
    const struct profile_event *event;
    unsigned indent, address_width;
    int count_width;
};

static void printer_free(struct listing_printer *printer)
{
    output_close(&printer->line);
}

/* Writes what `line` holds, of which `used` columns are already taken. */
static void end_line(struct listing_printer *printer, size_t used, enum text_color color)
{
    const struct text_style *style = &printer->options->style;
    const char *text = output_as_text(&printer->line);
    printer->line.buffer.count = 0;
    output_color(printer->output, style, color);
    output_fitted(printer->output, text ? text : "", text_style_room(style, used));
    output_color(printer->output, style, COLOR_PLAIN);
    output_char(printer->output, '\n');
}

static void write_share(struct listing_printer *printer, struct weight part, struct weight whole)
{
    const struct text_style *style = &printer->options->style;
    double share = weight_share(part, whole);
    if (!part.samples) {
        output_repeat(printer->output, ' ', SHARE_WIDTH + printer->count_width);
        return;
    }
    output_color(printer->output, style, share >= 0.05 ? COLOR_RED : COLOR_GREEN);
    output_printf(printer->output, "%*.2f%%", SHARE_WIDTH - 1, 100 * share);
    output_color(printer->output, style, COLOR_PLAIN);
    output_decimal(printer->output, part.samples, printer->count_width);
}

static void describe_position(struct listing_printer *printer,
                              const struct listing_position *position)
{
    const struct source_file *file = &printer->sources->files.items[position->file];
    output_printf(&printer->line, "%s:%u", path_base(file->path), position->line);
    if (position->parent != PROFILE_NONE)
        output_printf(&printer->line, " (inlined %s)", position->function);
    AUTO_OUTPUT struct output source = {0};
    source_file_write_line(file, position->line, &source);
    const char *text = output_as_text(&source);
    if (text && *text)
        output_printf(&printer->line, "  %s", text + strspn(text, " "));
}

static bool is_within(const struct listing *listing, u32 position, u32 ancestor)
{
    while (position != PROFILE_NONE && position > ancestor)
        position = listing->positions.items[position].parent;
    return position == ancestor;
}

/* Writes the line, after those of the inlined calls that lead to it and are not yet open. */
static struct error *write_position(struct listing_printer *printer, u32 innermost, u32 previous)
{
    const struct listing *listing = printer->listing;
    AUTO_VEC u32_vec path = {0};
    for (u32 at = innermost; at != PROFILE_NONE; at = listing->positions.items[at].parent)
        TRY(vec_push(&path, at));
    for (size_t depth = 0; depth < path.count; depth++) {
        u32 at = path.items[path.count - 1 - depth];
        if (listing->positions.items[at].file == PROFILE_NONE ||
            (at != innermost && is_within(listing, previous, at)))
            continue;
        size_t indent = printer->indent + MIN(depth, (size_t)NOTE_COLUMN / 2);
        output_repeat(printer->output, ' ', indent);
        describe_position(printer, &listing->positions.items[at]);
        end_line(printer, indent, COLOR_CYAN);
    }
    return NULL;
}

static const char *plural(u64 count)
{
    return count == 1 ? "" : "s";
}

/* Any instruction can fault or be interrupted. */
static const char *place_of_callees(const struct listing_row *row)
{
    if (!*row->text || row->kind == INSTRUCTION_CALL)
        return "the call";
    return row->kind == INSTRUCTION_SYSTEM_CALL ? "the kernel" : "faults or interrupts";
}

static void describe_instruction(struct listing_printer *printer, const struct listing_row *row)
{
    struct output *line = &printer->line;
    int mnemonic = (int)strcspn(row->text, " ");
    if (row->text[mnemonic])
        output_printf(line, "%-*.*s%s", MNEMONIC_WIDTH - 1, mnemonic, row->text,
                      row->text + mnemonic);
    else
        output_text(line, row->text);
    if (row->target != PROFILE_NONE)
        output_text(line, &printer->listing->rows.items[row->target] <= row ? " ↑" : " ↓");
    bool has_ratio = row->kind == INSTRUCTION_CONDITIONAL && row->reached;
    if (!has_ratio && !row->taken && !row->callees.samples)
        return;
    const char *text = output_as_text(line);
    size_t width = text ? text_width(text) : 0;
    output_repeat(line, ' ', MAX(width + 2, (size_t)NOTE_COLUMN) - width);
    output_char(line, '#');
    if (has_ratio)
        output_printf(line, " taken %.1f%% (%" PRIu64 " of %" PRIu64 ")",
                      100.0 * row->taken / row->reached, row->taken, row->reached);
    else if (row->taken)
        output_printf(line, " taken %" PRIu64 " time%s", row->taken, plural(row->taken));
    if (row->callees.samples)
        output_printf(line, "%s %" PRIu64 " %s%s in %s", has_ratio || row->taken ? "," : "",
                      row->callees.samples, profile_event_noun(printer->event),
                      plural(row->callees.samples), place_of_callees(row));
}

static void write_row(struct listing_printer *printer, const struct listing_row *row)
{
    const struct text_style *style = &printer->options->style;
    write_share(printer, row->self, printer->listing->body->self);
    output_text(printer->output, row->is_target ? "   >" : "    ");
    output_color(printer->output, style, row->is_target ? COLOR_YELLOW : COLOR_FAINT);
    output_hex(printer->output, row->address, printer->address_width);
    output_color(printer->output, style, COLOR_PLAIN);
    output_text(printer->output, ":  ");
    describe_instruction(printer, row);
    end_line(printer, printer->indent + strlen(" >:  ") + printer->address_width, COLOR_PLAIN);
}

/* How many rows from `first` on are folded away. */
static size_t fold(struct listing_printer *printer, size_t first)
{
    const struct listing *listing = printer->listing;
    size_t end = first;
    while (printer->options->folds_cold_code && end < listing->rows.count &&
           listing->rows.items[end].is_cold)
        end++;
    if (end - first < FEWEST_FOLDED)
        return 0;
    output_repeat(printer->output, ' ', printer->indent);
    output_printf(&printer->line, "… %zu instructions %s", end - first,
                  printer->listing->body->is_counted ? "that never ran" : "without samples");
    end_line(printer, printer->indent, COLOR_FAINT);
    return end - first;
}

static struct error *write_rows(struct listing_printer *printer)
{
    const struct listing *listing = printer->listing;
    for (u64 address = vec_last(&listing->rows)->address; address; address >>= 4)
        printer->address_width++;
    output_printf(&printer->line, "%*s%*s  Code", SHARE_WIDTH, "Share", printer->count_width,
                  printer->event->is_counted ? "Count" : "Samples");
    end_line(printer, 0, COLOR_BOLD);
    u32 previous = PROFILE_NONE;
    for (size_t i = 0, folded; i < listing->rows.count; i += MAX(folded, 1)) {
        const struct listing_row *row = &listing->rows.items[i];
        folded = fold(printer, i);
        if (!folded && row->position != previous)
            TRY(write_position(printer, row->position, previous));
        if (!folded)
            write_row(printer, row);
        previous = folded ? PROFILE_NONE : row->position;
    }
    return NULL;
}

struct line_weight {
    u32 position;
    struct weight weight;
};

static int compare_lines(const void *a, const void *b)
{
    const struct line_weight *left = a, *right = b;
    return left->weight.period != right->weight.period
               ? COMPARE(right->weight.period, left->weight.period)
               : COMPARE(left->position, right->position);
}

static struct error *write_hot_lines(struct listing_printer *printer)
{
    const struct listing *listing = printer->listing;
    SCOPED(map_free) struct map known = {0};
    AUTO_VEC VEC(struct line_weight) lines = {0};
    vec_for_each (row, &listing->rows) {
        const struct listing_position *position = &listing->positions.items[row->position];
        if (!row->self.samples || position->file == PROFILE_NONE)
            continue;
        const struct map_entry *entry;
        TRY_ALLOC(entry = map_get(&known, position->file, position->line));
        if (known.entries.count > lines.count)
            TRY(vec_push(&lines, (struct line_weight){.position = row->position}));
        weight_add(&lines.items[entry - known.entries.items].weight, row->self);
    }
    if (!lines.count)
        return NULL;
    vec_sort(&lines, compare_lines);
    output_printf(&printer->line, "%*s%*s  Hottest lines", SHARE_WIDTH, "Share",
                  printer->count_width, printer->event->is_counted ? "Count" : "Samples");
    end_line(printer, 0, COLOR_BOLD);
    for (size_t i = 0; i < MIN(lines.count, (size_t)HOT_LINES); i++) {
        write_share(printer, lines.items[i].weight, listing->body->self);
        output_text(printer->output, "  ");
        describe_position(printer, &listing->positions.items[lines.items[i].position]);
        end_line(printer, printer->indent, COLOR_CYAN);
    }
    output_char(printer->output, '\n');
    return NULL;
}

static struct error *write_title(struct listing_printer *printer, const struct bodies *bodies,
                                 size_t number, size_t count)
{
    const struct body *body = printer->listing->body;
    const struct profile_event *event = &bodies->profile->events.items[bodies->event];
    struct module *module = body->site->place.module;
    SCOPED(arena_free) struct arena arena = {0};
    struct symbol symbol;
    TRY(module_symbol(module, body->site->place.address, &symbol));
    if (!symbol.name)
        symbol.name =
            profile_text(bodies->profile, bodies->profile->functions.items[body->function].name);
    TRY_ALLOC(symbol.name = demangle(symbol.name, true, &arena));
    output_printf(&printer->line, "%s in %s", symbol.name, module_short_name(module));
    if (count > 1)
        output_printf(&printer->line, ", version %zu of %zu", number, count);
    struct jitdump *dump;
    const struct jitdump_function *function = jit_module_function(module, &dump);
    if (function && function->piece_of)
        output_text(&printer->line, ", a further piece");
    if (function && function->patch_count)
        output_printf(&printer->line, ", after patch %u", function->patch_count);
    end_line(printer, 0, COLOR_BOLD);
    output_printf(&printer->line, "%" PRIu64 " %s%s, %.2f%% of %s; %" PRIu64 " bytes at 0x%" PRIx64,
                  body->self.samples, profile_event_noun(event), plural(body->self.samples),
                  100 * weight_share(body->self, event->total), event->name, body->size,
                  module_has_link_addresses(module)
                      ? body->start
                      : body->site->address - body->site->place.address);
    if (!module_has_link_addresses(module))
        output_printf(&printer->line, " in process %d", (int)body->site->pid);
    end_line(printer, 0, COLOR_PLAIN);
    return NULL;
}

/* These are whole sentences, which may wrap. */
static void write_note(struct output *output, const char *subject, const char *note)
{
    output_text(output, "Note: ");
    output_escaped(output, subject, NULL);
    output_printf(output, ": %s.\n", note);
}

static struct error *write_notes(struct listing_printer *printer, const struct profile_event *event)
{
    const struct listing *listing = printer->listing;
    SCOPED(map_free) struct map files = {0};
    vec_for_each (position, &listing->positions)
        if (position->file != PROFILE_NONE)
            TRY(map_set(&files, position->file, 0, 0));
    if (starts_with(event->name, "software-branches"))
        write_note(
            printer->output, "shares",
            "these samples fall on branch targets; record without -b to find slow instructions");
    if (listing->problem)
        write_note(printer->output, "instructions are missing", listing->problem);
    else if (!files.entries.count)
        write_note(printer->output, "no source", "this code has no line information");
    vec_for_each (entry, &files.entries) {
        const struct source_file *file = &printer->sources->files.items[entry->key1];
        if (file->problem && !printer->sources->reads_nothing)
            write_note(printer->output, file->path, file->problem);
        if (file->is_newer)
            write_note(printer->output, file->path, "it is newer than the recording");
    }
    output_char(printer->output, '\n');
    return NULL;
}

struct numbered_body {
    u32 version, body;
};
typedef VEC(struct numbered_body) numbered_body_vec;

static int compare_numbered(const void *a, const void *b)
{
    const struct numbered_body *left = a, *right = b;
    return left->version != right->version ? COMPARE(left->version, right->version)
                                           : COMPARE(left->body, right->body);
}

/* The pieces and patched forms of what a JIT compiled once are one version, and come together. */
static struct error *number_versions(const struct bodies *bodies, const u32_vec *chosen,
                                     numbered_body_vec *numbered)
{
    SCOPED(map_free) struct map versions = {0};
    vec_for_each (index, chosen) {
        struct jitdump *dump;
        const struct jitdump_function *function =
            jit_module_function(bodies->all.items[*index].site->place.module, &dump);
        const struct map_entry *entry;
        TRY_ALLOC(entry = map_get(&versions, (uintptr_t)dump, function ? function->first : *index));
        TRY(vec_push(numbered,
                     (struct numbered_body){(u32)(entry - versions.entries.items) + 1, *index}));
    }
    vec_sort(numbered, compare_numbered);
    return NULL;
}

struct error *listing_write_text(const struct bodies *bodies, const u32_vec *chosen,
                                 struct source_files *sources,
                                 const struct listing_text_options *options, struct output *output)
{
    AUTO_VEC numbered_body_vec numbered = {0};
    TRY(number_versions(bodies, chosen, &numbered));
    for (size_t i = 0; i < numbered.count; i++) {
        const struct body *body = &bodies->all.items[numbered.items[i].body];
        u32 version = numbered.items[i].version;
        SCOPED(listing_free) struct listing listing = {0};
        TRY(listing_make(&listing, body, options->syntax, sources));
        SCOPED(printer_free)
        struct listing_printer printer = {.listing = &listing,
                                          .sources = sources,
                                          .options = options,
                                          .output = output,
                                          .event = &bodies->profile->events.items[bodies->event],
                                          .count_width = COUNT_WIDTH};
        for (u64 rest = body->self.samples / 100000000; rest; rest /= 10)
            printer.count_width++;
        printer.indent = SHARE_WIDTH + printer.count_width + 2;
        output_text(output, i ? "\n" : "");
        TRY(write_title(&printer, bodies, version, vec_last(&numbered)->version));
        TRY(write_notes(&printer, printer.event));
        if (!i || version != numbered.items[i - 1].version)
            TRY(deoptimizations_write_text(bodies->profile, body->site->place.module, output));
        TRY(write_hot_lines(&printer));
        TRY(write_rows(&printer));
        TRY(output_check(&printer.line));
    }
    return NULL;
}
