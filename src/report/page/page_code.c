#include "report/page/page_code.h"

#include "report/annotate/branch_runs.h"
#include "report/page/page_json.h"

/* These bound the page's size, and the time spent on decoding. */
enum { MOST_BODIES = 200, MOST_ROWS = 50000, MOST_BYTES = 1 << 20, LONGEST_UNFOLDED = 400 };
enum { LINES_AROUND = 3, CALLEE_DISCOUNT = 20 };

/* A function that only calls hot ones is worth a look too, though less. */
static u64 interest_in(const struct body *body)
{
    return body->self.period + body->callees.period / CALLEE_DISCOUNT;
}

static int compare_interest(const void *a, const void *b, void *bodies)
{
    u32 left = *(const u32 *)a, right = *(const u32 *)b;
    int order = COMPARE(interest_in((struct body *)bodies + right),
                        interest_in((struct body *)bodies + left));
    return order ? order : COMPARE(left, right);
}

static struct error *want_lines(struct page_code *code, const struct listing *listing, u32 at)
{
    for (; at != PROFILE_NONE; at = listing->positions.items[at].parent) {
        const struct listing_position *position = &listing->positions.items[at];
        if (position->file == PROFILE_NONE)
            continue;
        const struct source_file *file = &code->sources->files.items[position->file];
        for (int distance = -LINES_AROUND; distance <= LINES_AROUND; distance++)
            if (source_file_has_line(file, position->line + (u32)distance))
                TRY(map_set(&code->lines, position->file, position->line + (u32)distance, 0));
    }
    return NULL;
}

static void write_positions(const struct listing *listing, struct output *output)
{
    output_text(output, ",\"positions\":[");
    for (size_t i = 0; i < listing->positions.count; i++) {
        const struct listing_position *position = &listing->positions.items[i];
        page_json_item(output, i);
        output_printf(output, "[%d,%d,%u,", (int)position->parent, (int)position->file,
                      position->line);
        page_json_text(output, position->parent == PROFILE_NONE ? "" : position->function);
        output_text(output, "]");
    }
    output_char(output, ']');
}

static void write_row(const struct listing *listing, const struct listing_row *row,
                      struct output *output)
{
    output_printf(output, "[\"%" PRIx64 "\",", row->address);
    page_json_text(output, row->text);
    output_printf(output, ",%u,%" PRIu64 ",%" PRIu64 ",", row->position, row->self.samples,
                  row->callees.samples);
    if (row->target == PROFILE_NONE)
        output_text(output, "\"\"");
    else
        output_printf(output, "\"%" PRIx64 "\"", listing->rows.items[row->target].address);
    if (row->kind == INSTRUCTION_CONDITIONAL && row->reached)
        output_printf(output, ",%" PRIu64 ",%" PRIu64, row->taken, row->reached);
    output_char(output, ']');
}

static struct error *write_rows(struct page_code *code, const struct listing *listing,
                                size_t *written, struct output *output)
{
    const struct listing_row *rows = listing->rows.items;
    size_t count = listing->rows.count;
    output_text(output, ",\"rows\":[");
    for (size_t i = 0, end; i < count; i = MAX(end, i + 1)) {
        page_json_item(output, i);
        for (end = i; count > LONGEST_UNFOLDED && end < count && rows[end].is_cold;)
            end++;
        if (end > i) {
            output_decimal(output, end - i, 0);
            continue;
        }
        write_row(listing, &rows[i], output);
        if (!i || rows[i - 1].is_cold || rows[i].position != rows[i - 1].position)
            TRY(want_lines(code, listing, rows[i].position));
        ++*written;
    }
    output_char(output, ']');
    return NULL;
}

static struct error *write_body(struct page_code *code, const struct body *body, size_t *written,
                                struct output *output)
{
    SCOPED(listing_free) struct listing listing = {0};
    TRY(listing_make(&listing, body, code->syntax, code->sources));
    output_printf(output,
                  "\n{\"function\":%u,\"size\":%" PRIu64 ",\"samples\":%" PRIu64 ",\"problem\":",
                  body->function, body->size, body->self.samples);
    page_json_text(output, listing.problem ? listing.problem : "");
    write_positions(&listing, output);
    TRY(write_rows(code, &listing, written, output));
    output_char(output, '}');
    return NULL;
}

struct error *page_code_write_bodies(struct page_code *code, const struct profile *profile,
                                     u32 event, struct output *output)
{
    SCOPED(bodies_free) struct bodies bodies = {0};
    TRY(bodies_collect(&bodies, profile, event));
    TRY(branch_runs_count(&bodies));
    AUTO_VEC u32_vec ranking = {0};
    for (u32 i = 0; i < bodies.all.count; i++)
        TRY(vec_push(&ranking, i));
    vec_sort_with(&ranking, compare_interest, bodies.all.items);

    size_t count = MIN(ranking.count, (size_t)MOST_BODIES), rows = 0;
    u64 bytes = 0;
    output_char(output, '[');
    for (size_t i = 0; i < count && rows < MOST_ROWS && bytes < MOST_BYTES; i++) {
        const struct body *body = &bodies.all.items[ranking.items[i]];
        warnings_progress(code->warnings, "disassembling", i, count);
        page_json_item(output, i);
        TRY(write_body(code, body, &rows, output));
        bytes += MIN(body->size, module_code(body->site->place.module, body->start).size);
    }
    output_char(output, ']');
    return NULL;
}

static struct error *write_line(const struct source_file *file, u32 line, struct output *output)
{
    AUTO_OUTPUT struct output text = {0};
    source_file_write_line(file, line, &text);
    TRY_ALLOC(output_as_text(&text));
    output_printf(output, "\"%u\":", line);
    page_json_text(output, output_as_text(&text));
    return NULL;
}

struct error *page_code_write_files(struct page_code *code, struct output *output)
{
    AUTO_VEC u64_vec lines = {0};
    vec_for_each (entry, &code->lines.entries)
        TRY(vec_push(&lines, entry->key1 << 32 | entry->key2));
    vec_sort(&lines, compare_u64);
    output_char(output, '[');
    for (size_t id = 0, next = 0; id < code->sources->files.count; id++) {
        const struct source_file *file = &code->sources->files.items[id];
        page_json_item(output, id);
        output_text(output, "\n{\"path\":");
        page_json_text(output, file->path);
        output_text(output, ",\"problem\":");
        page_json_text(output, file->problem    ? file->problem
                               : file->is_newer ? "it is newer than the recording"
                                                : "");
        output_text(output, ",\"lines\":{");
        for (size_t first = next; next < lines.count && lines.items[next] >> 32 == id; next++) {
            page_json_item(output, next - first);
            TRY(write_line(file, (u32)lines.items[next], output));
        }
        output_text(output, "}}");
    }
    output_char(output, ']');
    return NULL;
}

void page_code_free(struct page_code *code)
{
    map_free(&code->lines);
}
