/* Reads the inputs twice: for the files that were mapped, and then for the samples in those. */
#include "pgo/find_binaries.h"

#include "base/file.h"
#include "code/debug_file.h"
#include "pgo/samples/sample_summary.h"

struct binary_search {
    struct profgen_settings settings; /* whose binaries are all the mapped files */
    struct name_table names;
    struct binary_list candidates;
};

static void binary_search_free(struct binary_search *search)
{
    binary_list_close(&search->candidates);
    name_table_free(&search->names);
    vec_free(&search->settings.binaries);
}

static struct error *list_mapped(struct binary_search *search, const struct kept_inputs *kept,
                                 struct arena *arena)
{
    SCOPED(sample_reader_free)
    struct sample_reader reader = {.matcher.settings = &search->settings};
    TRY(sample_reader_read(&reader, kept));
    for (u32 i = 0; i < reader.matcher.other_paths.strings.count; i++) {
        const char *path;
        TRY_ALLOC(path = arena_text(arena, interner_text(&reader.matcher.other_paths, i)));
        TRY(vec_push(&search->settings.binaries, path));
    }
    return NULL;
}

static struct error *open_candidates(struct binary_search *search, bool needs_dwarf)
{
    struct binary_list *candidates = &search->candidates;
    TRY_ALLOC(candidates->items =
                  calloc(search->settings.binaries.count + 1, sizeof *candidates->items));
    for (size_t i = 0; i < search->settings.binaries.count; i++) {
        struct profiled_binary *binary = &candidates->items[candidates->count];
        if (!error_discard(
                profiled_binary_open(binary, &search->settings, i, &search->names, NULL)) &&
            (needs_dwarf ? binary->debug_file || file_has_dwarf(binary->file)
                         : binary->has_symbol_table))
            candidates->count++;
        else
            profiled_binary_close(binary);
    }
    return NULL;
}

static bool is_sampled(const struct sample_reader *reader, size_t binary)
{
    bool has_branches = sample_reader_has_branches(reader);
    for (size_t i = 0; i < reader->collector_count; i++) {
        const struct collected *collected = &reader->collectors[i]->collected[binary];
        if (has_branches ? collected->branches.count + collected->in_contexts.count
                         : collected->addresses.count)
            return true;
    }
    return false;
}

/* Nobody is about to compile it, and its counts would move the compiler's threshold for hot code.
 * A compiler's runtime often has its DWARF inside, and may be from a newer gcc than the program. */
static bool is_of_the_system(const struct profiled_binary *binary)
{
    static const char *const runtimes[] = {"libstdc++.so",   "libgcc_s.so",    "libgomp.so",
                                           "libgfortran.so", "libquadmath.so", "libatomic.so",
                                           "libc++.so",      "libc++abi.so"};
    for (size_t i = 0; i < COUNT_OF(runtimes); i++)
        if (starts_with(path_base(binary->path), runtimes[i]))
            return true;
    return binary->debug_file && debug_file_is_of_system(binary->debug_file);
}

struct error *find_binaries(const struct profgen_settings *settings, const struct kept_inputs *kept,
                            struct warnings *warnings, struct warnings *notes, struct arena *arena,
                            text_vec *found)
{
    SCOPED(binary_search_free) struct binary_search search = {.settings = *settings};
    /* The cheapest way to count: no contexts and no DWARF. */
    search.settings.format = FORMAT_GCC;
    search.settings.skip_symbolization = true;
    search.settings.show_mmap_events = false;
    bool needs_dwarf = !settings_go_by_symbols(settings);
    TRY(list_mapped(&search, kept, arena));
    TRY(open_candidates(&search, needs_dwarf));
    SCOPED(sample_reader_free)
    struct sample_reader reader = {.matcher = {search.candidates, .settings = &search.settings}};
    TRY(sample_reader_read(&reader, kept));

    bool has_own = false;
    OWNED(error) replaced = NULL;
    for (size_t i = 0; i < search.candidates.count; i++) {
        struct binary_sighting sighting = load_matcher_sighting(&reader.matcher, i);
        if (!sighting.is_mapped && sighting.other_build.size) {
            warnings_add_error(warnings, TAKE(replaced));
            replaced = sample_summary_why_none(&reader, &(struct sample_counts){0}, i);
        }
        has_own |= !is_of_the_system(&search.candidates.items[i]) && is_sampled(&reader, i);
    }
    if (replaced && !has_own)
        return TAKE(replaced);
    warnings_add_error(warnings, TAKE(replaced));
    for (size_t i = 0; i < search.candidates.count; i++) {
        const struct profiled_binary *binary = &search.candidates.items[i];
        if (!is_sampled(&reader, i))
            continue;
        if (has_own && is_of_the_system(binary)) {
            warnings_add(notes, "left out %s, which is the system's", binary->path);
        } else {
            warnings_add(notes, "found %s", binary->path);
            TRY(vec_push(found, binary->path));
        }
    }
    if (found->count)
        return NULL;
    return error_remedy(error_new("no sample is in a file that is still there and has %s",
                                  needs_dwarf ? "debug information" : "a symbol table"),
                        "%s, or name it with --binary%s",
                        needs_dwarf ? "build with -g" : "do not strip the program",
                        reader.has_read_text ? "; text needs perf script's --show-mmap-events"
                                             : "");
}
