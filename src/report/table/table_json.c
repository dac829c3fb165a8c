#include "report/table/table_json.h"

#include "base/escape.h"
#include "report/profile/deoptimizations.h"
#include "report/profile/gaps.h"

static void write_text_field(struct output *output, const char *name, const char *suffix,
                             const char *value)
{
    output_printf(output, "\"%s%s\":", name, suffix);
    if (value)
        output_json_string(output, value);
    else
        output_text(output, "null");
    output_char(output, ',');
}

static void write_aspect(const struct profile *profile, enum sort_key aspect, u32 frame_id,
                         const char *suffix, struct output *output)
{
    const struct profile_frame *frame = &profile->frames.items[frame_id];
    const struct profile_function *function = &profile->functions.items[frame->function];
    if (aspect == SORT_SYM) {
        write_text_field(output, "symbol", suffix,
                         function->is_named ? profile_text(profile, function->name) : NULL);
        if (function->is_distinct && !function->is_named)
            write_text_field(output, "label", suffix, profile_text(profile, function->name));
        output_printf(output, "\"inlined%s\":%s,", suffix, function->is_inlined ? "true" : "false");
    } else if (aspect == SORT_DSO) {
        write_text_field(output, "dso", suffix, profile_text(profile, function->module));
        write_text_field(output, "kind", suffix, module_kind_name(function->kind));
    } else {
        write_text_field(output, "file", suffix,
                         frame->file == PROFILE_NONE ? NULL : profile_text(profile, frame->file));
        output_printf(output, "\"line%s\":%u,", suffix, frame->line);
    }
}

static void write_key(const struct profile *profile, const struct table_row *row, enum sort_key key,
                      struct output *output)
{
    const struct profile_root *root = &profile->roots.items[row->root];
    const char *suffix = key >= SORT_SYM_TO ? "_to" : "_from";
    u32 frame;
    enum sort_key aspect = table_key_aspect(key, row, &frame);
    if (aspect == SORT_COMM)
        write_text_field(output, "comm", "", profile_text(profile, root->comm));
    else if (aspect == SORT_PID)
        output_printf(output, "\"pid\":%d,", (int)root->pid);
    else if (aspect == SORT_TID)
        output_printf(output, "\"tid\":%d,", (int)root->tid);
    else
        write_aspect(profile, aspect, frame, key == aspect ? "" : suffix, output);
}

static void write_weight(struct output *output, const char *prefix, struct weight weight)
{
    output_printf(output, "\"%ssamples\":%" PRIu64 ",\"%speriod\":%" PRIu64, prefix, weight.samples,
                  prefix, weight.period);
}

static void write_details(const struct profile *profile, const char *name,
                          struct detail_list details, enum sort_key aspect, struct output *output)
{
    output_printf(output, ",\"%s\":[", name);
    for (size_t i = 0; i < details.count; i++) {
        output_text(output, i ? ",{" : "{");
        write_aspect(profile, SORT_SYM, details.items[i].frame, "", output);
        write_aspect(profile, aspect, details.items[i].frame, "", output);
        write_weight(output, "", details.items[i].weight);
        output_char(output, '}');
    }
    output_char(output, ']');
}

static void write_table(const struct table *table, double least_share, struct output *output)
{
    const struct profile *profile = table->profile;
    const struct profile_event *event = &profile->events.items[table->event];
    output_char(output, '{');
    write_text_field(output, "name", "", event->name);
    write_weight(output, "", event->total);
    output_text(output, ",\"rows\":[");
    vec_for_each (row, &table->rows) {
        if (weight_share(table->options.has_children ? row->total : row->self, event->total) <
            least_share)
            break;
        output_text(output, row == table->rows.items ? "\n{" : ",\n{");
        for (size_t i = 0; i < table->options.key_count; i++)
            write_key(profile, row, table->options.keys[i], output);
        write_weight(output, "self_", row->self);
        output_char(output, ',');
        write_weight(output, "total_", row->total);
        write_details(profile, "lines", row->lines, SORT_SRCLINE, output);
        write_details(profile, "callers", row->callers, SORT_DSO, output);
        output_char(output, '}');
    }
    output_text(output, "]}");
}

static void write_gap_list(const struct gap_list *list, const char *name, const char *subject,
                           struct output *output)
{
    output_printf(output, ",\"%s_samples\":%" PRIu64 ",\"%s\":[", name, list->samples, name);
    vec_for_each (count, &list->counts) {
        output_text(output, count == list->counts.items ? "\n{" : ",\n{");
        write_text_field(output, "reason", "", count->advice.id);
        write_text_field(output, subject, "", count->subject);
        write_text_field(output, "cause", "", count->advice.cause);
        write_text_field(output, "remedy", "", count->advice.remedy);
        output_printf(output, "\"samples\":%" PRIu64 "}", count->samples);
    }
    output_char(output, ']');
}

static struct error *write_gaps(const struct profile *profile, struct output *output)
{
    SCOPED(gap_summary_free) struct gap_summary summary = {0};
    TRY(gap_summary_make(profile, &summary));
    output_printf(output, "\"samples\":%" PRIu64, summary.samples);
    write_gap_list(&summary.unnamed, "unnamed", "path", output);
    write_gap_list(&summary.uncertain, "uncertain", "path", output);
    write_gap_list(&summary.unnamed_callers, "unnamed_callers", "path", output);
    write_gap_list(&summary.uncertain_callers, "uncertain_callers", "path", output);
    write_gap_list(&summary.early_ends, "early_ends", "runtime", output);
    write_gap_list(&summary.switched_off, "switched_off", "runtime", output);
    return NULL;
}

static struct error *write_deoptimizations(const struct profile *profile, struct output *output)
{
    AUTO_VEC deoptimization_count_vec counts = {0};
    TRY(deoptimizations_count(profile, NULL, &counts));
    output_text(output, "\"deoptimizations\":[");
    vec_for_each (count, &counts) {
        output_text(output, count == counts.items ? "\n{" : ",\n{");
        write_text_field(output, "symbol", "", count->function);
        write_text_field(output, "reason", "", count->cause.reason);
        write_text_field(output, "file", "", count->cause.file);
        output_printf(output, "\"line\":%u,\"count\":%" PRIu64 "}", count->cause.line,
                      count->count);
    }
    output_text(output, "],\n");
    return NULL;
}

struct error *table_write_json(const struct profile *profile, const struct table_options *sorting,
                               double least_share, struct output *output)
{
    output_text(output, "{\"version\":1,\"events\":[");
    for (u32 event = 0; event < profile->events.count; event++) {
        SCOPED(table_free) struct table table = {0};
        TRY(table_build(&table, profile, event, sorting));
        output_text(output, event ? ",\n" : "\n");
        write_table(&table, least_share, output);
    }
    output_text(output, "],\n");
    TRY(write_deoptimizations(profile, output));
    TRY(write_gaps(profile, output));
    output_text(output, "}\n");
    return NULL;
}
