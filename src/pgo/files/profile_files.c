#include "pgo/files/profile_files.h"

#include "base/byte_stream.h"
#include "pgo/counters/counters_file.h"
#include "pgo/files/bolt_profile.h"
#include "pgo/files/profile_formats.h"

static const char *difference(const struct sample_profile *a, const struct sample_profile *b)
{
    if (a->has_probes != b->has_probes)
        return "pseudo probes";
    if (a->has_contexts != b->has_contexts)
        return "calling contexts";
    return a->has_fs_discriminators != b->has_fs_discriminators ? "FS discriminators" : NULL;
}

struct error *sample_profile_join(struct sample_profile *profile, const struct sample_profile *more,
                                  const char *source)
{
    if (difference(profile, more))
        return error_new("%s cannot share a profile with those before it: only some have %s",
                         source, difference(profile, more));
    profile->is_preinlined |= more->is_preinlined;
    return sample_profile_merge(profile, more);
}

static struct error *parse_file(struct sample_profile *profile, const char *path)
{
    OWNED(byte_stream) input = NULL;
    SCOPED(file_view_close) struct file_view view = {0};
    TRY(byte_stream_open(path, &input));
    TRY(byte_stream_view(input, &view));
    return profile_is_binary(view.bytes)
               ? profile_parse_binary(profile, byte_stream_name(input), view.bytes)
               : profile_parse_text(profile, byte_stream_name(input), view.bytes);
}

/* By GUID, because the profile may have only those. */
static struct error *mark_profiled(const struct sample_profile *profile,
                                   struct binary_list binaries)
{
    AUTO_VEC context_vec nodes = {0};
    SCOPED(map_free) struct map guids = {0};
    TRY(sample_profile_contexts(profile, &nodes));
    vec_for_each (node, &nodes)
        TRY_ALLOC(map_get(&guids, name_guid(profile->names, (*node)->name), 0));
    for (size_t i = 0; i < binaries.count; i++) {
        vec_for_each (function, &binaries.items[i].functions.functions)
            function->is_sampled = map_find(&guids, name_guid(profile->names, function->name), 0);
        TRY(profiled_binary_read_probes(&binaries.items[i], true));
    }
    return NULL;
}

struct error *sample_profile_load(struct sample_profile *profile, struct binary_list binaries,
                                  const text_vec *paths)
{
    vec_for_each (path, paths) {
        SCOPED(sample_profile_free) struct sample_profile more = {.names = profile->names};
        struct sample_profile *own = path == paths->items ? profile : &more;
        TRY(parse_file(own, *path));
        own->has_fs_discriminators |= binaries.items[0].has_fs_discriminators;
        if (own == &more)
            TRY(sample_profile_join(profile, &more, *path));
    }
    return mark_profiled(profile, binaries);
}

static struct error *list_symbols(struct binary_list binaries, struct name_table *names,
                                  u32_vec *symbols)
{
    SCOPED(map_free) struct map seen = {0};
    for (size_t i = 0; i < binaries.count; i++) {
        const struct function_table *table = &binaries.items[i].functions;
        vec_for_each (start, &table->starts)
            TRY_ALLOC(map_get(&seen, function_at(table, start->start)->name, 0));
    }
    vec_for_each (entry, &seen.entries)
        TRY(vec_push(symbols, (u32)entry->key1));
    vec_sort_with(symbols, name_compare_ids, names);
    return NULL;
}

/* Names that were read as hashes must not be written as if they were text. */
static bool has_hashed_names(const struct sample_profile *profile)
{
    return profile->root.children.count &&
           profile->names->details.items[profile->root.children.items[0].node->name].is_hash;
}

static struct error *write_profile(const struct sample_profile *profile,
                                   struct binary_list binaries,
                                   const struct profgen_settings *settings, struct output *output)
{
    if (settings->format == FORMAT_TEXT)
        return profile_write_text(profile, output);
    if (settings->format == FORMAT_GCC)
        return profile_write_gcc(profile, output);
    AUTO_VEC u32_vec symbols = {0};
    struct binary_profile_options options = {.symbols = &symbols};
    if (settings->format == FORMAT_EXTBINARY) {
        options = (struct binary_profile_options){
            true, settings->use_md5 || has_hashed_names(profile), settings->vtable_flag, &symbols};
        if (settings->symbol_list)
            TRY(list_symbols(binaries, profile->names, &symbols));
    }
    return profile_write_binary(profile, &options, output);
}

struct error *sample_profile_save(const struct sample_profile *profile, struct binary_list binaries,
                                  const struct profgen_settings *settings, const char *path)
{
    AUTO_OUTPUT struct output output = {0};
    TRY(output_to_file(path, &output));
    TRY(write_profile(profile, binaries, settings, &output));
    return output_finish(&output);
}

struct error *counters_save(const struct counters *counters, const struct profiled_binary *binary,
                            const char *path)
{
    AUTO_OUTPUT struct output output = {0};
    TRY(output_to_file(path, &output));
    TRY(binary->settings->skip_symbolization ? counters_write(counters, binary, &output)
                                             : bolt_profile_write(counters, binary, &output));
    return output_finish(&output);
}
