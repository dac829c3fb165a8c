#include "pgo/files/profile_files.h"

#include "base/byte_stream.h"
#include "pgo/counters/counters_file.h"
#include "pgo/files/gcc_profile.h"
#include "pgo/files/link_order.h"
#include "pgo/files/profile_formats.h"

/* Names that were read as hashes must not be written as if they were text. */
static bool has_hashed_names(const struct sample_profile *profile)
{
    return profile->root.children.count &&
           profile->names->details.items[profile->root.children.items[0].node->name].is_hash;
}

static const char *difference(const struct sample_profile *a, const struct sample_profile *b)
{
    if (a->has_probes != b->has_probes)
        return "pseudo probes";
    if (a->has_contexts != b->has_contexts)
        return "calling contexts";
    if (a->root.children.count && b->root.children.count &&
        has_hashed_names(a) != has_hashed_names(b))
        return "MD5 names";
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

struct error *sample_profile_read(struct sample_profile *profile, const char *path,
                                  struct profile_origin *origin)
{
    OWNED(byte_stream) input = NULL;
    SCOPED(file_view_close) struct file_view view = {0};
    TRY(byte_stream_open(path, &input));
    TRY(byte_stream_view(input, &view));
    const char *name = byte_stream_name(input);
    *origin = (struct profile_origin){FORMAT_GCC, .gcov_version = profile_gcov_version(view.bytes)};
    if (origin->gcov_version)
        return profile_parse_gcc(profile, name, view.bytes);
    origin->format = FORMAT_EXTBINARY;
    if (profile_is_binary(view.bytes))
        return profile_parse_binary(profile, name, view.bytes);
    origin->format = profile_is_for_bolt(view.bytes) ? FORMAT_BOLT : FORMAT_TEXT;
    return origin->format == FORMAT_BOLT
               ? bolt_profile_parse(profile, name, view.bytes, &origin->bolt)
               : profile_parse_text(profile, name, view.bytes);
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
                                  const struct profgen_settings *settings)
{
    const text_vec *paths = &settings->profiles;
    vec_for_each (path, paths) {
        SCOPED(sample_profile_free) struct sample_profile more = {.names = profile->names};
        struct sample_profile *own = path == paths->items ? profile : &more;
        struct profile_origin origin;
        TRY(sample_profile_read(own, *path, &origin));
        if (origin.format == FORMAT_BOLT)
            return error_remedy(error_new("%s is a profile for BOLT, which has no lines", *path),
                                "merge-fdata adds those up");
        sample_profile_scale(own, settings_weight(settings, (size_t)(path - paths->items)));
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

static struct error *choose_gcov_version(struct binary_list binaries,
                                         const struct profgen_settings *settings,
                                         struct warnings *notes, u32 *version)
{
    *version = (u32)settings->gcov_version;
    if (settings->gcov_version != NOT_SET)
        return NULL;
    const struct profiled_binary *newest = binaries.items;
    for (size_t i = 0; i < binaries.count; i++) {
        TRY(profiled_binary_find_gcc(&binaries.items[i]));
        newest = binaries.items[i].gcc_release > newest->gcc_release ? &binaries.items[i] : newest;
    }
    unsigned release = newest->gcc_release;
    *version = gcov_version_for(release);
    vec_for_each (binary, &binaries)
        if (binary->gcc_release && gcov_version_for(binary->gcc_release) != *version)
            warnings_add(binary->warnings,
                         "gcc %u compiled %s, and does not read the format of gcc %u, which "
                         "compiled %s; pass --gcov-version, or make --output a folder",
                         binary->gcc_release, binary->path, release, newest->path);
    if (!release)
        warnings_add(newest->warnings,
                     "gcc did not compile the sampled code of %s, so this is the format "
                     "of gcc 12 to 15; gcc 16 needs --gcov-version=3",
                     newest->path);
    else if (release < OLDEST_GCC || release > NEWEST_GCC)
        warnings_add(newest->warnings,
                     "gcc %u compiled %s, and only the formats of gcc %d to %d are known", release,
                     newest->path, OLDEST_GCC, NEWEST_GCC);
    else
        warnings_add(notes, "the profile is for gcc %u, in version %u of its format", release,
                     *version);
    return NULL;
}

static struct error *write_profile(const struct sample_profile *profile,
                                   struct binary_list binaries,
                                   const struct profgen_settings *settings, struct warnings *notes,
                                   struct output *output)
{
    if (has_hashed_names(profile) && settings->format != FORMAT_EXTBINARY)
        warnings_add(binaries.items->warnings, "the input has MD5 names, which a compiler matches "
                                               "only in --format=extbinary");
    if (settings->format == FORMAT_TEXT)
        return profile_write_text(profile, output);
    if (settings->format == FORMAT_GCC) {
        u32 version;
        TRY(choose_gcov_version(binaries, settings, notes, &version));
        return profile_write_gcc(profile, version, output);
    }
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
                                  const struct profgen_settings *settings, const char *path,
                                  struct warnings *notes)
{
    AUTO_OUTPUT struct output output = {0};
    TRY(output_to_file(path, &output));
    TRY(write_profile(profile, binaries, settings, notes, &output));
    return output_finish(&output);
}

static struct error *write_by_symbols(const struct counters *counters,
                                      const struct profiled_binary *binary, const char *path,
                                      struct warnings *notes, struct output *output)
{
    bool has_function = false;
    vec_for_each (counter, &counters->all) {
        const struct symbol_function *function =
            symbol_function_at(&binary->symbol_functions, counter->to);
        has_function |= function && !function->is_stub;
    }
    if (!has_function)
        return error_remedy(error_new("no sample is in a function symbol of %s", binary->path),
                            "this format needs a binary that has not been stripped");
    if (binary->settings->format == FORMAT_BOLT)
        return bolt_profile_write(counters, binary, output);
    int given = binary->settings->linker;
    enum linker linker = given == NOT_SET ? file_linker(binary->file) : (enum linker)given;
    warnings_add(notes, "compile with -ffunction-sections, and link with %s%s",
                 link_order_flag(linker), path);
    if (linker == LINKER_MOLD)
        warnings_add(binary->warnings,
                     "with this order mold leaves the relocated data writable (no "
                     "RELRO); --linker=lld and --linker=gold have no such cost");
    return link_order_write(counters, binary, linker, output);
}

struct error *counters_save(const struct counters *counters, const struct profiled_binary *binary,
                            const char *path, struct warnings *notes)
{
    AUTO_OUTPUT struct output output = {0};
    TRY(output_to_file(path, &output));
    TRY(binary->settings->skip_symbolization
            ? counters_write(counters, binary, &output)
            : write_by_symbols(counters, binary, path, notes, &output));
    return output_finish(&output);
}
