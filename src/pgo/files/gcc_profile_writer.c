#include "pgo/binary/gcc_names.h"
#include "pgo/files/gcc_profile.h"
#include "pgo/files/profile_formats.h"
#include "pgo/model/profile_summary.h"

enum { INDIRECT_CALL_HISTOGRAM = 7 };
/* GCC then takes a name for that function in any file, wherever the sources have moved. */
#define ANY_FILE UINT32_MAX

struct gcc_writer {
    const struct sample_profile *profile;
    u32 version;
    struct name_list names;
    VEC(struct body_count) body;
    call_target_vec targets;
    struct output section;
};

static void writer_free(struct gcc_writer *writer)
{
    name_list_free(&writer->names);
    vec_free(&writer->body);
    vec_free(&writer->targets);
    output_close(&writer->section);
}

/* GCC takes index 0 for no name. */
static u32 name_index(const struct gcc_writer *writer, u32 name)
{
    return writer->names.index_by_name.items[name] + 1;
}

static u32 packed_place(place where)
{
    return place_offset(where) << 16 | (place_discriminator(where) & 0xffff);
}

static void write_string(struct output *output, const char *text)
{
    output_u32(output, (u32)strlen(text) + 1);
    output_write(output, text, strlen(text) + 1);
}

/* GCC 12 ignores discriminators and keeps the last count of a line, so the highest goes last. */
static int compare_counts(const void *a, const void *b)
{
    const struct body_count *left = a, *right = b;
    bool same_line = place_offset(left->where) == place_offset(right->where);
    return same_line && left->count != right->count ? COMPARE(left->count, right->count)
                                                    : COMPARE(left->where, right->where);
}

static struct error *write_instance(struct gcc_writer *writer,
                                    const struct function_samples *samples)
{
    struct output *output = &writer->section;
    output_u32(output, name_index(writer, samples->name));
    output_u32(output, samples->body.count);
    output_u32(output, samples->inlinees.count);
    writer->body.count = 0;
    TRY(vec_append(&writer->body, samples->body.items, samples->body.count));
    vec_sort(&writer->body, compare_counts);
    vec_for_each (body, &writer->body) {
        TRY(samples_targets_at(writer->profile->names, samples, body->where, &writer->targets));
        output_u32(output, packed_place(body->where));
        output_u32(output, (u32)writer->targets.count);
        output_u64(output, body->count);
        vec_for_each (target, &writer->targets) {
            output_u32(output, INDIRECT_CALL_HISTOGRAM);
            output_u64(output, name_index(writer, target->name));
            output_u64(output, target->count);
        }
    }
    vec_for_each (inlinee, &samples->inlinees) {
        output_u32(output, packed_place(inlinee->where));
        TRY(write_instance(writer, inlinee->samples));
    }
    return NULL;
}

static struct error *write_functions(struct gcc_writer *writer)
{
    AUTO_VEC context_vec nodes = {0};
    TRY(profile_sorted_contexts(writer->profile, &nodes));
    output_u32(&writer->section, (u32)nodes.count);
    vec_for_each (node, &nodes) {
        output_u64(&writer->section, (*node)->samples->head);
        if (writer->version >= 3)
            output_u64(&writer->section, 0);
        TRY(write_instance(writer, (*node)->samples));
    }
    return NULL;
}

static struct error *finish_section(struct gcc_writer *writer, u32 tag, struct output *output)
{
    TRY(output_check(&writer->section));
    output_u32(output, tag);
    output_u32(output, (u32)writer->section.buffer.count);
    output_write(output, writer->section.buffer.items, writer->section.buffer.count);
    writer->section.buffer.count = 0;
    return NULL;
}

static void write_name_entry(struct gcc_writer *writer, const char *text)
{
    write_string(&writer->section, text);
    if (writer->version >= 3)
        output_u32(&writer->section, ANY_FILE);
}

/* gcc 16 matches an inlined constructor by its base variant, and earlier ones by its unified one.
 */
static struct error *list_name(struct gcc_writer *writer, u32 name)
{
    const struct name_table *names = writer->profile->names;
    AUTO_FREE char *text = NULL;
    TRY_ALLOC(text = strdup(name_text(names, name)));
    u32 *indexes = writer->names.index_by_name.items, base;
    bool is_listed = writer->version >= 3 && gcc_name_make_base_variant(text) &&
                     interner_find(&names->texts, text, strlen(text), &base) &&
                     writer->names.sorted.items[indexes[base]] == base;
    if (is_listed)
        indexes[name] = indexes[base];
    write_name_entry(writer, is_listed ? name_text(names, name) : text);
    return NULL;
}

/* GCC takes its threshold for hot code from it. */
static struct error *write_summary(const struct sample_profile *profile, struct output *output)
{
    struct profile_summary summary;
    TRY(profile_summarize(profile, &summary));
    output_u32(output, GCOV_TAG_SUMMARY);
    const u64 totals[] = {summary.total,       summary.highest_count,  summary.highest_head,
                          summary.count_count, summary.function_count, CUTOFF_COUNT};
    for (size_t i = 0; i < COUNT_OF(totals); i++)
        output_u64(output, totals[i]);
    for (size_t i = 0; i < CUTOFF_COUNT; i++) {
        output_u32(output, summary.cutoffs[i].per_million);
        output_u64(output, summary.cutoffs[i].count);
        output_u64(output, summary.cutoffs[i].how_many);
    }
    return NULL;
}

struct error *profile_write_gcc(const struct sample_profile *profile, u32 version,
                                struct output *output)
{
    if (profile->has_contexts || profile->has_probes)
        return error_new("GCC reads neither pseudo probes nor unnested contexts");
    SCOPED(writer_free) struct gcc_writer writer = {profile, .version = version};
    TRY(name_list_build(&writer.names, profile));
    output_u32(output, GCOV_MAGIC);
    output_u32(output, version);
    output_u32(output, 0);
    if (version >= 3) {
        TRY(write_summary(profile, output));
        output_u32(&writer.section, 0);
    }
    output_u32(&writer.section, (u32)writer.names.sorted.count + 1);
    write_name_entry(&writer, "");
    vec_for_each (name, &writer.names.sorted)
        TRY(list_name(&writer, *name));
    TRY(finish_section(&writer, GCOV_TAG_NAMES, output));
    TRY(write_functions(&writer));
    TRY(finish_section(&writer, GCOV_TAG_FUNCTIONS, output));
    output_u32(&writer.section, 0);
    return finish_section(&writer, GCOV_TAG_MODULES, output);
}
