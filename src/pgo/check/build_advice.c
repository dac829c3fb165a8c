#include "pgo/check/build_advice.h"

#include "base/file.h"
#include "pgo/binary/reach.h"
#include "pgo/files/gcc_profile.h"

/* Less than this is start-up code, thunks and the like. */
enum { LEAST_PERCENT_OF_WEIGHT = 1, LEAST_PERCENT_OF_CODE = 5, LEAST_BYTES_UNDESCRIBED = 128 };

struct adviser {
    struct build_advice *advice;
    struct profiled_binary *binary;
    const struct line_weights *weights;
};

/* `evidence` may be NULL, when memory ran out. */
static struct error *advise(struct adviser *adviser, struct build_remark advice)
{
    TRY_ALLOC(advice.evidence);
    advice.path = adviser->binary->path;
    vec_for_each (earlier, &adviser->advice->list)
        if (earlier->path == advice.path && same_text(earlier->remedy, advice.remedy))
            return NULL;
    return vec_push(&adviser->advice->list, advice);
}

static struct error *advise_flag(struct adviser *adviser, const char *evidence, const char *remedy)
{
    return advise(adviser, (struct build_remark){.evidence = evidence, .remedy = remedy});
}

static struct error *check_for_bolt(struct adviser *adviser)
{
    const struct profiled_binary *binary = adviser->binary;
    if (file_is_from_bolt(binary->file))
        return advise(adviser,
                      (struct build_remark){
                          true, .evidence = "BOLT wrote it, and does not rewrite its own output",
                          .remedy = "use the binary that BOLT was given"});
    if (!elf_file_section(binary->file, ".symtab"))
        TRY(advise_flag(adviser, "it has no symbol table", "do not strip it"));
    if (elf_file_section(binary->file, ".rela.text") ||
        elf_file_section(binary->file, ".crel.text"))
        return NULL;
    return advise_flag(adviser, "it has no relocations, so BOLT cannot move functions",
                       "link with -Wl,--emit-relocs");
}

static u64 weight_of(const struct adviser *adviser, const char *symbol)
{
    const struct weighed_function *function =
        line_weights_function(adviser->weights, guid_of_text(symbol, canonical_length(symbol)));
    return function ? function->weight : 0;
}

/* A function that was lost is not in a profile of this build, so its size has to speak for it. */
static struct error *check_reach(struct adviser *adviser)
{
    struct profiled_binary *binary = adviser->binary;
    struct profile_reach by_size = {0}, by_weight = {0};
    vec_for_each (symbol, &binary->symbols) {
        code_offset start = code_offset_of(&binary->code, symbol->address);
        if (symbol->type != STT_FUNC || !symbol->size || start == EXTERNAL)
            continue;
        TRY(reach_add(&by_size, binary, start, false, symbol->size));
        u64 weight = weight_of(adviser, symbol->name);
        if (weight)
            TRY(reach_add(&by_weight, binary, start, false, weight));
    }
    for (enum loss loss = 0; loss < LOSS_COUNT; loss++) {
        const struct loss_sum *sum = &by_weight.losses[loss];
        double percent = 100 * (double)sum->weight / adviser->weights->total;
        bool is_by_size = percent < LEAST_PERCENT_OF_WEIGHT;
        if (is_by_size) {
            sum = &by_size.losses[loss];
            percent = 100 * (double)sum->weight / (double)MAX(by_size.total, 1);
        }
        /* Libraries that were linked in have neither. */
        bool is_note = is_by_size && (loss == LOSS_NO_DEBUG_INFO || loss == LOSS_NO_PROBES);
        if (!sum->remedy || (is_by_size && percent < LEAST_PERCENT_OF_CODE) ||
            (is_note && sum->weight < LEAST_BYTES_UNDESCRIBED))
            continue;
        const char *evidence =
            arena_printf(&adviser->advice->arena, "%.0f%% of %s is %s (%s)", percent,
                         is_by_size ? "its code" : "the profile's weight", loss_reason(loss),
                         sum->detail ? sum->detail : sum->symbol);
        TRY(advise(adviser, (struct build_remark){false, is_note, .evidence = evidence,
                                                  .remedy = sum->remedy}));
    }
    return NULL;
}

/* What the code of the profile's functions shows. */
struct code_traits {
    struct producer llvm; /* all zeros if there is none */
    bool has_gcc, has_discriminators, has_line_with_blocks, has_unique_names;
    double merged_weight; /* of different functions that have one name */
    u32 merged_name;
};

static struct error *note_blocks(struct profiled_binary *binary, const struct function_range *range,
                                 struct code_traits *traits)
{
    const struct instruction_map *code = &binary->code;
    for_each_instruction (offset, code, range) {
        u32 location, next;
        TRY(location_at(&binary->locations, offset, &location));
        for (u32 level = location; level != EMPTY_PATH;
             level = path_parent(&binary->locations.stacks, level))
            traits->has_discriminators |=
                place_discriminator(location_raw_place(&binary->locations, level)) != 0;
        if (instruction_flow(code, offset) != FLOW_CONDITIONAL ||
            instruction_after(code, offset) >= range->end)
            continue;
        TRY(location_at(&binary->locations, instruction_after(code, offset), &next));
        traits->has_line_with_blocks |= location != EMPTY_PATH && location == next;
    }
    return NULL;
}

/* Copies of one function from a header are rightly merged, and have one file and line. */
static struct error *is_mixture(struct profiled_binary *binary,
                                const struct binary_function *function, bool *is_mixed)
{
    source_stack *frames = &binary->locations.frames;
    struct source_frame first = {0};
    *is_mixed = false;
    for_each_range (range, &binary->functions, function) {
        TRY(debug_info_frames(binary->dwarf, binary->code.origin + range->start, frames));
        if (!range->is_entry || !frames->count || !vec_last(frames)->file)
            continue;
        struct source_frame own = *vec_last(frames);
        first = first.file ? first : own;
        *is_mixed |= own.function_line != first.function_line ||
                     !same_text(path_base(own.file), path_base(first.file));
    }
    return NULL;
}

static struct error *find_traits(const struct adviser *adviser, struct code_traits *traits)
{
    struct profiled_binary *binary = adviser->binary;
    const struct location_map *locations = &binary->locations;
    for (u32 location = EMPTY_PATH + 1; location < path_trie_size(&locations->stacks); location++)
        traits->has_unique_names |=
            strstr(name_text(binary->names, location_function(locations, location)), ".__uniq.") !=
            NULL;
    vec_for_each (description, &binary->probes.descriptions)
        traits->has_unique_names |= memmem(description->name.data, description->name.size,
                                           ".__uniq.", strlen(".__uniq.")) != NULL;
    vec_for_each (function, &binary->functions.functions) {
        const struct function_range *range =
            function_range_by_index(&binary->functions, function->first_range);
        struct debug_unit unit;
        TRY(profiled_binary_unit(binary, range->start, &unit));
        struct producer producer = producer_parse(unit.producer);
        const char *name = name_text(binary->names, function->name);
        u64 weight = weight_of(adviser, name);
        function->is_sampled = weight > 0;
        traits->has_gcc |= producer.compiler == COMPILER_GCC;
        if (!producer_is_llvm(producer))
            continue;
        traits->llvm = traits->llvm.compiler && !weight ? traits->llvm : producer;
        if (!traits->has_discriminators)
            TRY(note_blocks(binary, range, traits));
        bool is_mixed = false;
        if (weight && function->first_range != function->last_range)
            TRY(is_mixture(binary, function, &is_mixed));
        traits->merged_weight += is_mixed ? (double)weight : 0;
        traits->merged_name = is_mixed ? function->name : traits->merged_name;
    }
    return NULL;
}

static struct error *check_for_gcc(struct adviser *adviser, const struct code_traits *traits,
                                   u32 version)
{
    struct arena *arena = &adviser->advice->arena;
    if (!traits->has_gcc && traits->llvm.compiler)
        return advise(adviser, (struct build_remark){
                                   true, .evidence = "LLVM compiled it, and the profile is for gcc",
                                   .remedy = "make the profile without --format=gcc"});
    TRY(profiled_binary_find_gcc(adviser->binary));
    unsigned release = adviser->binary->gcc_release;
    if (!release || gcov_version_for(release) == version)
        return NULL;
    const char *remedy;
    TRY_ALLOC(remedy = arena_printf(arena, "make the profile with --gcov-version=%u",
                                    gcov_version_for(release)));
    return advise(adviser,
                  (struct build_remark){
                      true, .remedy = remedy,
                      .evidence = arena_printf(
                          arena, "gcc %u compiled it, which does not read version %u of the format",
                          release, version)});
}

static struct error *check_for_llvm(struct adviser *adviser, const struct code_traits *traits,
                                    const struct sample_profile *profile)
{
    static const char unique_names[] = "compile with -funique-internal-linkage-names";
    const struct profiled_binary *binary = adviser->binary;
    if (traits->has_gcc && !traits->llvm.compiler && !binary->probe_file)
        return advise(adviser, (struct build_remark){
                                   true, .evidence = "gcc compiled it, and the profile is for LLVM",
                                   .remedy = "make the profile with --format=gcc"});
    if (profile->has_probes && !binary->probe_file)
        TRY(advise_flag(adviser, "it has no pseudo probes, and the profile goes by them",
                        "compile with -fpseudo-probe-for-profiling"));
    if (profile->has_fs_discriminators && !binary->has_fs_discriminators)
        TRY(advise_flag(adviser, "it has no FS discriminators, and the profile goes by them",
                        "compile with -mllvm -enable-fs-discriminator"));
    if (!profile->has_probes && traits->has_line_with_blocks && !traits->has_discriminators)
        TRY(advise_flag(adviser,
                        "it has no discriminators, so all the blocks of a line get one count",
                        profiling_flag_remedy(traits->llvm)));
    if (100 * traits->merged_weight >= LEAST_PERCENT_OF_WEIGHT * adviser->weights->total)
        TRY(advise_flag(adviser,
                        arena_printf(&adviser->advice->arena,
                                     "different functions share the name %s, and so their counts",
                                     name_text(binary->names, traits->merged_name)),
                        unique_names));
    bool lacks_unique_names = false;
    vec_for_each (function, &adviser->weights->details)
        lacks_unique_names |= !traits->has_unique_names &&
                              strstr(name_text(binary->names, function->name), ".__uniq.");
    return lacks_unique_names && binary->settings->binaries.count == 1
               ? advise_flag(adviser, "its static functions have plain names, unlike the profile's",
                             unique_names)
               : NULL;
}

struct error *build_advice_add(struct build_advice *advice, struct profiled_binary *binary,
                               const struct sample_profile *profile,
                               const struct profile_origin *origin,
                               const struct line_weights *weights)
{
    struct adviser adviser = {advice, binary, weights};
    if (origin->format == FORMAT_BOLT)
        return check_for_bolt(&adviser);
    if (!binary->dwarf && !binary->probe_file)
        return advise_flag(&adviser, "it has no debug information",
                           "compile with -g, and check the binary before it is stripped");
    struct code_traits traits = {0};
    TRY(check_reach(&adviser));
    TRY(find_traits(&adviser, &traits));
    return origin->format == FORMAT_GCC ? check_for_gcc(&adviser, &traits, origin->gcov_version)
                                        : check_for_llvm(&adviser, &traits, profile);
}

void build_advice_free(struct build_advice *advice)
{
    vec_free(&advice->list);
    arena_free(&advice->arena);
}
