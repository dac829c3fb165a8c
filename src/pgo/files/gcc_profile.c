/* What GCC's -fauto-profile reads: a gcov file of 32-bit words and 64-bit counts.
 *
 *     file     = magic, version, 0, names, functions, modules, each after its tag and length
 *     function = head, instance
 *     instance = name, count, count, {place, count, samples, {kind, u64 name, calls}...}...,
 *                {place, instance}...
 */
#include "pgo/files/profile_formats.h"

#define GCOV_MAGIC 0x67636461U
#define TAG_NAMES 0xaa000000U
#define TAG_FUNCTIONS 0xac000000U
#define TAG_MODULES 0xae000000U
enum { GCOV_VERSION = 2, INDIRECT_CALL_HISTOGRAM = 7 };

struct gcc_writer {
    const struct sample_profile *profile;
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

struct error *profile_write_gcc(const struct sample_profile *profile, struct output *output)
{
    if (profile->has_contexts || profile->has_probes)
        return error_new("GCC reads neither pseudo probes nor unnested contexts");
    SCOPED(writer_free) struct gcc_writer writer = {.profile = profile};
    TRY(name_list_build(&writer.names, profile));
    output_u32(output, GCOV_MAGIC);
    output_u32(output, GCOV_VERSION);
    output_u32(output, 0);

    output_u32(&writer.section, (u32)writer.names.sorted.count + 1);
    write_string(&writer.section, "");
    vec_for_each (name, &writer.names.sorted)
        write_string(&writer.section, name_text(profile->names, *name));
    TRY(finish_section(&writer, TAG_NAMES, output));
    TRY(write_functions(&writer));
    TRY(finish_section(&writer, TAG_FUNCTIONS, output));
    output_u32(&writer.section, 0);
    return finish_section(&writer, TAG_MODULES, output);
}
