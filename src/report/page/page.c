#include "report/page/page.h"

#include <stdio.h>

#include "base/escape.h"
#include "report/diff/comparison_text.h"
#include "report/page/page_code.h"
#include "report/page/page_json.h"
#include "report/profile/gaps.h"

/* The build puts the files of page/ together, and cuts them where the data goes. */
static const unsigned char page_head[] = {
#include "page_head.inc"
};
static const unsigned char page_tail[] = {
#include "page_tail.inc"
};

static void write_function(size_t index, const char *name, const char *module, const char *kind,
                           bool is_inlined, struct output *output)
{
    page_json_item(output, index);
    output_text(output, "\n[");
    page_json_text(output, name);
    output_char(output, ',');
    page_json_text(output, module);
    output_printf(output, ",\"%s\",%d]", kind, is_inlined);
}

enum column { COLUMN_LABEL, COLUMN_SIZE, COLUMN_PERIOD, COLUMN_SAMPLES, COLUMN_SECOND_PERIOD };

static void write_column(const struct call_tree *tree, const char *name, enum column column,
                         struct output *output)
{
    output_printf(output, ",\n\"%s\":[", name);
    for (size_t i = 0; i < tree->order.count; i++) {
        const struct call_node *node = &tree->nodes.items[tree->order.items[i]];
        const u64 values[] = {node->label, node->size, node->self[0].period, node->self[0].samples,
                              node->self[1].period};
        page_json_item(output, i);
        output_decimal(output, values[column], 0);
    }
    output_char(output, ']');
}

/* Leaves the event's object open. */
static void start_event(const struct profile_event *event, const struct call_tree *tree,
                        struct output *output)
{
    output_text(output, "{\"name\":");
    page_json_text(output, event->name);
    output_printf(output, ",\"isTime\":%d,\"unit\":\"%s\"", event->counts_nanoseconds,
                  profile_event_unit(event));
    output_printf(output, ",\"noun\":\"%s\",\"isCounted\":%d,\"isPartial\":%d",
                  profile_event_noun(event), event->is_counted, event->is_partial);
    write_column(tree, "labels", COLUMN_LABEL, output);
    write_column(tree, "sizes", COLUMN_SIZE, output);
}

/* Whole lines, as a list. */
static struct error *write_lines(const char *name, struct output *lines, struct output *output)
{
    char *rest;
    TRY_ALLOC(rest = (char *)output_as_text(lines));
    output_printf(output, ",\n\"%s\":[", name);
    const char *line;
    for (size_t i = 0; (line = strsep(&rest, "\n")) && *line; i++) {
        page_json_item(output, i);
        page_json_text(output, line);
    }
    output_char(output, ']');
    return NULL;
}

/* Whoever is sent the page did not see the terminal, so the page repeats what was said there. */
static struct error *end_page(struct output *notes, const struct warnings *warnings,
                              struct output *output)
{
    for (u32 i = 0; warnings && i < warnings->seen.strings.count; i++) {
        output_escaped(notes, interner_text(&warnings->seen, i), NULL);
        output_char(notes, '\n');
    }
    TRY(write_lines("notes", notes, output));
    output_char(output, '}');
    output_write(output, page_tail, sizeof page_tail);
    return NULL;
}

static struct error *add_gaps(const struct profile *profile, const char *heading,
                              struct output *notes)
{
    SCOPED(gap_summary_free) struct gap_summary gaps = {0};
    TRY(gap_summary_make(profile, &gaps));
    if (gap_summary_is_empty(&gaps))
        return NULL;
    output_text(notes, heading);
    return gaps_write_text(profile, notes);
}

/* Threads are labels too, after the functions. */
static struct error *write_labels(const struct profile *profile, struct call_labels *labels,
                                  struct output *output)
{
    u32 label = 0;
    output_text(output, ",\"functions\":[");
    vec_for_each (function, &profile->functions) {
        write_function(label, profile_text(profile, function->name),
                       profile_text(profile, function->module), module_kind_name(function->kind),
                       function->is_inlined, output);
        TRY(vec_push(&labels->by_function, label++));
    }
    vec_for_each (root, &profile->roots) {
        char ids[sizeof "process 4294967295, thread 4294967295"];
        snprintf(ids, sizeof ids, "process %d, thread %d", (int)root->pid, (int)root->tid);
        write_function(label, profile_text(profile, root->comm), ids, "thread", false, output);
        TRY(vec_push(&labels->by_root, label++));
    }
    output_char(output, ']');
    return NULL;
}

static struct error *write_event(const struct profile *profile, u32 event,
                                 const struct call_labels *labels, struct page_code *code,
                                 struct output *output)
{
    SCOPED(call_tree_free) struct call_tree tree = {0};
    TRY(call_tree_add(&tree, 0, profile, event, labels));
    TRY(call_tree_order(&tree));
    start_event(&profile->events.items[event], &tree, output);
    write_column(&tree, "weights", COLUMN_PERIOD, output);
    write_column(&tree, "others", COLUMN_SAMPLES, output);
    output_text(output, ",\n\"bodies\":");
    TRY(page_code_write_bodies(code, profile, event, output));
    output_char(output, '}');
    return NULL;
}

/* Only a recording's own name: a page is often passed on. */
static void write_recording(const struct input *input, size_t index, struct output *output)
{
    page_json_item(output, index);
    page_json_text(output, path_base(input->file->name));
}

struct error *page_write_profile(const struct profile *profile, enum instruction_syntax syntax,
                                 struct source_files *sources, struct warnings *warnings,
                                 struct output *output)
{
    SCOPED(call_labels_free) struct call_labels labels = {0};
    SCOPED(page_code_free)
    struct page_code code = {.syntax = syntax, .sources = sources, .warnings = warnings};
    output_write(output, page_head, sizeof page_head);
    output_text(output, "{\"recordings\":[");
    for (size_t i = 0; i < profile->inputs.count; i++)
        write_recording(profile->inputs.items[i], i, output);
    output_char(output, ']');
    TRY(write_labels(profile, &labels, output));
    output_text(output, ",\n\"events\":[");
    for (u32 event = 0, written = 0; event < profile->events.count; event++) {
        if (!profile->events.items[event].total.samples)
            continue;
        page_json_item(output, written++);
        TRY(write_event(profile, event, &labels, &code, output));
    }
    output_text(output, "],\n\"files\":");
    TRY(page_code_write_files(&code, output));
    AUTO_OUTPUT struct output notes = {0};
    TRY(add_gaps(profile, "", &notes));
    return end_page(&notes, warnings, output);
}

static struct error *write_judgement(const struct comparison *comparison, struct output *output)
{
    output_printf(output,
                  ",\n\"comparison\":{\"scale\":%.9g,\"scaleError\":%.9g,"
                  "\"deviations\":%.9g,\"leastChange\":%.9g,"
                  "\"hasChildren\":%d,\"samples\":[%" PRIu64 ",%" PRIu64 "],\"verdicts\":\"",
                  comparison->scale, comparison->scale_error, comparison->deviations,
                  comparison->options.least_change, comparison->options.has_children,
                  comparison->events[SIDE_OLD]->total.samples,
                  comparison->events[SIDE_NEW]->total.samples);
    vec_for_each (row, &comparison->rows)
        output_char(output, verdict_name(row->verdict)[0]);
    output_char(output, '"');
    AUTO_OUTPUT struct output summary = {0};
    comparison_write_summary(comparison, &summary);
    TRY(write_lines("summary", &summary, output));
    output_char(output, '}');
    return NULL;
}

struct error *page_write_comparison(const struct comparison *comparison, struct warnings *warnings,
                                    struct output *output)
{
    output_write(output, page_head, sizeof page_head);
    output_text(output, "{\"recordings\":[");
    for (enum side side = SIDE_OLD; side < SIDE_COUNT; side++)
        write_recording(comparison->profiles[side]->inputs.items[0], side, output);
    output_text(output, "],\"functions\":[");
    vec_for_each (row, &comparison->rows)
        write_function((size_t)(row - comparison->rows.items), row->name, row->module,
                       module_kind_name(row->kind), row->is_inlined, output);
    output_text(output, "],\n\"events\":[");
    start_event(comparison->events[SIDE_NEW], &comparison->tree, output);
    write_column(&comparison->tree, "weights", COLUMN_SECOND_PERIOD, output);
    write_column(&comparison->tree, "others", COLUMN_PERIOD, output);
    output_text(output, ",\"bodies\":[]}],\"files\":[]");
    TRY(write_judgement(comparison, output));
    AUTO_OUTPUT struct output notes = {0};
    TRY(add_gaps(comparison->profiles[SIDE_OLD], "In the old recording:\n", &notes));
    TRY(add_gaps(comparison->profiles[SIDE_NEW], "In the new recording:\n", &notes));
    return end_page(&notes, warnings, output);
}
