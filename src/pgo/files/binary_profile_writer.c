#include "pgo/files/binary_profile.h"
#include "pgo/files/profile_formats.h"
#include "pgo/model/profile_summary.h"

enum { SECTION_COUNT = 7, HEADER_SIZE = 10 + 8 + SECTION_COUNT * 32 };

struct binary_writer {
    const struct sample_profile *profile;
    const struct binary_profile_options *options;
    struct name_list names;
    context_vec nodes; /* a context's index is its position here */
    u32_vec by_total;
    u64_vec offsets; /* of each context's samples in their section */
    call_target_vec targets;
    struct output data;
    u32 flags; /* of the section being written */
};

static void writer_free(struct binary_writer *writer)
{
    name_list_free(&writer->names);
    vec_free(&writer->nodes);
    vec_free(&writer->by_total);
    vec_free(&writer->offsets);
    vec_free(&writer->targets);
    output_close(&writer->data);
}

static void put(struct binary_writer *writer, u64 number)
{
    output_uleb(&writer->data, number);
}

static void put_place(struct binary_writer *writer, place where)
{
    put(writer, place_offset(where));
    put(writer, place_discriminator(where));
}

static u32 name_index(const struct binary_writer *writer, u32 name)
{
    return writer->names.index_by_name.items[name];
}

static u32 title_index(const struct binary_writer *writer, u32 position)
{
    return writer->profile->has_contexts ? position
                                         : name_index(writer, writer->nodes.items[position]->name);
}

static struct error *write_summary(struct binary_writer *writer)
{
    const struct sample_profile *profile = writer->profile;
    struct profile_summary summary;
    TRY(profile_summarize(profile, &summary));
    put(writer, summary.total);
    put(writer, summary.highest_count);
    put(writer, summary.highest_head);
    put(writer, summary.count_count);
    put(writer, summary.function_count);
    put(writer, CUTOFF_COUNT);
    for (size_t i = 0; i < CUTOFF_COUNT; i++) {
        put(writer, summary.cutoffs[i].per_million);
        put(writer, summary.cutoffs[i].count);
        put(writer, summary.cutoffs[i].how_many);
    }
    writer->flags = (profile->has_contexts ? SUMMARY_HAS_CONTEXTS : 0) |
                    (profile->has_fs_discriminators ? SUMMARY_HAS_FS_DISCRIMINATORS : 0) |
                    (profile->is_preinlined ? SUMMARY_IS_PREINLINED : 0) |
                    (writer->options->vtable_flag ? SUMMARY_HAS_VTABLES : 0);
    return NULL;
}

static void put_text(struct binary_writer *writer, u32 name)
{
    const char *text = name_text(writer->profile->names, name);
    output_write(&writer->data, text, strlen(text) + 1);
}

static struct error *write_names(struct binary_writer *writer)
{
    const struct name_table *names = writer->profile->names;
    writer->flags = writer->options->use_md5 ? NAMES_ARE_MD5 | NAMES_HAVE_FIXED_LENGTH : 0;
    put(writer, writer->names.sorted.count);
    vec_for_each (name, &writer->names.sorted) {
        if (!writer->options->use_md5 && strstr(name_text(names, *name), ".__uniq."))
            writer->flags |= NAMES_HAVE_UNIQUE_SUFFIXES;
        if (writer->options->use_md5)
            output_u64(&writer->data, name_guid(names, *name));
        else
            put_text(writer, *name);
    }
    return NULL;
}

static void write_frames(struct binary_writer *writer, const struct context_node *node, place where,
                         u64 depth)
{
    if (node->parent->parent)
        write_frames(writer, node->parent, node->call, depth + 1);
    else
        put(writer, depth);
    put(writer, name_index(writer, node->name));
    put_place(writer, where);
}

static struct error *write_contexts(struct binary_writer *writer)
{
    size_t count = writer->profile->has_contexts ? writer->nodes.count : 0;
    put(writer, count);
    for (size_t i = 0; i < count; i++)
        write_frames(writer, writer->nodes.items[i], 0, 1);
    return NULL;
}

static struct error *write_body(struct binary_writer *writer,
                                const struct function_samples *samples, u32 title)
{
    put(writer, title);
    put(writer, samples->total);
    put(writer, samples->body.count);
    vec_for_each (body, &samples->body) {
        put_place(writer, body->where);
        put(writer, body->count);
        TRY(samples_targets_at(writer->profile->names, samples, body->where, &writer->targets));
        put(writer, writer->targets.count);
        vec_for_each (target, &writer->targets) {
            put(writer, name_index(writer, target->name));
            put(writer, target->count);
        }
    }
    put(writer, samples->inlinees.count);
    vec_for_each (inlinee, &samples->inlinees) {
        put_place(writer, inlinee->where);
        TRY(write_body(writer, inlinee->samples, name_index(writer, inlinee->samples->name)));
    }
    if (writer->options->vtable_flag)
        put(writer, 0);
    return NULL;
}

static struct error *write_profiles(struct binary_writer *writer)
{
    u64 start = output_size(&writer->data);
    TRY(vec_extend_to(&writer->offsets, writer->nodes.count));
    vec_for_each (position, &writer->by_total) {
        const struct function_samples *samples = writer->nodes.items[*position]->samples;
        writer->offsets.items[*position] = output_size(&writer->data) - start;
        put(writer, samples->head);
        TRY(write_body(writer, samples, title_index(writer, *position)));
    }
    return NULL;
}

static struct error *write_symbols(struct binary_writer *writer)
{
    vec_for_each (name, writer->options->symbols)
        put_text(writer, *name);
    return NULL;
}

static struct error *write_offsets(struct binary_writer *writer)
{
    writer->flags = writer->profile->has_contexts ? OFFSETS_ARE_SORTED : 0;
    put(writer, writer->nodes.count);
    for (u32 i = 0; i < writer->nodes.count; i++) {
        u32 position = writer->profile->has_contexts ? i : writer->by_total.items[i];
        put(writer, title_index(writer, position));
        put(writer, writer->offsets.items[position]);
    }
    return NULL;
}

static void write_metadata_of(struct binary_writer *writer, const struct function_samples *samples,
                              u32 title)
{
    put(writer, title);
    if (writer->flags & METADATA_HAS_CHECKSUMS)
        put(writer, samples->checksum);
    if (writer->flags & METADATA_HAS_ATTRIBUTES)
        put(writer, samples->attributes);
    if (writer->profile->has_contexts)
        return;
    put(writer, samples->inlinees.count);
    vec_for_each (inlinee, &samples->inlinees) {
        put_place(writer, inlinee->where);
        write_metadata_of(writer, inlinee->samples, name_index(writer, inlinee->samples->name));
    }
}

static struct error *write_metadata(struct binary_writer *writer)
{
    const struct sample_profile *profile = writer->profile;
    writer->flags = (profile->has_probes ? METADATA_HAS_CHECKSUMS : 0) |
                    (profile->has_contexts || profile->is_preinlined ? METADATA_HAS_ATTRIBUTES : 0);
    for (u32 i = 0; writer->flags && i < writer->nodes.count; i++)
        write_metadata_of(writer, writer->nodes.items[i]->samples, title_index(writer, i));
    return NULL;
}

/* The table lists the offsets before the profiles, which have to be written first. */
static struct error *write_sections(struct binary_writer *writer, struct output *output)
{
    static const struct {
        enum profile_section type;
        size_t row;
        struct error *(*write)(struct binary_writer *writer);
    } sections[SECTION_COUNT] = {
        {SECTION_SUMMARY, 0, write_summary},   {SECTION_NAMES, 1, write_names},
        {SECTION_CONTEXTS, 2, write_contexts}, {SECTION_PROFILES, 4, write_profiles},
        {SECTION_SYMBOLS, 5, write_symbols},   {SECTION_OFFSETS, 3, write_offsets},
        {SECTION_METADATA, 6, write_metadata},
    };
    u64 table[SECTION_COUNT][4];
    for (size_t i = 0; i < SECTION_COUNT; i++) {
        u64 start = output_size(&writer->data), *row = table[sections[i].row];
        writer->flags = 0;
        TRY(sections[i].write(writer));
        row[0] = sections[i].type;
        row[1] = (u64)writer->flags << 32;
        row[2] = HEADER_SIZE + start;
        row[3] = output_size(&writer->data) - start;
    }
    output_u64(output, SECTION_COUNT);
    output_write(output, table, sizeof table);
    return NULL;
}

struct error *profile_write_binary(const struct sample_profile *profile,
                                   const struct binary_profile_options *options,
                                   struct output *output)
{
    if (!options->is_extensible && (profile->has_contexts || profile->has_probes))
        return error_remedy(error_new("--format=binary cannot hold probes or unnested contexts"),
                            "use --format=extbinary");
    SCOPED(writer_free) struct binary_writer writer = {profile, .options = options};
    TRY(name_list_build(&writer.names, profile));
    TRY(profile_sorted_contexts(profile, &writer.nodes));
    TRY(profile_order_by_total(&writer.nodes, &writer.by_total));
    output_uleb(output, options->is_extensible ? EXTENSIBLE_PROFILE_MAGIC : BINARY_PROFILE_MAGIC);
    output_uleb(output, BINARY_PROFILE_VERSION);
    if (options->is_extensible) {
        TRY(write_sections(&writer, output));
    } else {
        TRY(write_summary(&writer));
        TRY(write_names(&writer));
        TRY(write_profiles(&writer));
    }
    TRY(output_check(&writer.data));
    output_write(output, writer.data.buffer.items, writer.data.buffer.count);
    return NULL;
}
