/* What a conversion is asked to do. docs/profgen.md describes each setting under its flag. */
#pragma once

#include "base/vec.h"

enum profile_format {
    FORMAT_EXTBINARY,
    FORMAT_BINARY,
    FORMAT_TEXT,
    FORMAT_GCC,
    FORMAT_BOLT,
    FORMAT_ORDER,
};
#define PROFILE_FORMAT_NAMES "extbinary|binary|text|gcc|bolt|order"

enum linker { LINKER_LLD, LINKER_GOLD, LINKER_MOLD };
#define LINKER_NAMES "lld|gold|mold"

/* For a number whose flag was not given, and for "no limit". */
#define NOT_SET (-1)

struct profgen_settings {
    text_vec binaries, debug_binaries, packages;
    text_vec sample_files, counter_files, profiles;
    u64_vec weights; /* none, or one for each input */
    const char *event;
    const char *output;
    int format; /* an enum profile_format */
    int linker; /* an enum linker, or NOT_SET */
    i64 gcov_version;
    i64 pid;
    bool kernel;

    bool skip_symbolization, use_offset, offsets_from_first_segment, recover_inlined;
    bool ignore_stacks, use_dwarf_correlation, functions_from_symbols;
    bool fill_zero_for_all, update_totals, trim_cold, mark_preinlined;
    bool use_md5, symbol_list, vtable_flag;

    i64 recursion_limit, max_context_depth, max_address_context_depth;
    bool infer_missing_frames;
    i64 max_search_depth;
    int merge_cold; /* 0, 1 or NOT_SET */
    i64 cold_context_depth;
    bool nest, merged_base_profiles;

    bool preinline, use_context_cost, replay_preinline, sort_components;
    i64 hot_inline_threshold, cold_inline_threshold, previous_inlining_multiplier;
    i64 growth_limit, size_limit_min, size_limit_max;

    i64 hot_cutoff, cold_cutoff, hot_count, cold_count;
    double density_threshold;
    i64 density_cutoff;

    bool show_density, show_mmap_events, show_detailed_warnings;
    bool show_disassembly, show_disassembly_only, show_source_locations, show_canonical_names;
    bool show_probes;
    int syntax; /* an enum instruction_syntax */
    text_vec disassemble_functions;
};

static inline bool settings_are_for_llvm(const struct profgen_settings *settings)
{
    return settings->format < FORMAT_GCC;
}

/* Such an output needs no DWARF. */
static inline bool settings_go_by_symbols(const struct profgen_settings *settings)
{
    return settings->format == FORMAT_BOLT || settings->format == FORMAT_ORDER;
}

/* Such an output is written straight from the counters of one binary. */
static inline bool settings_go_by_address(const struct profgen_settings *settings)
{
    return settings->skip_symbolization || settings_go_by_symbols(settings);
}

static inline u64 settings_weight(const struct profgen_settings *settings, size_t input)
{
    return input < settings->weights.count ? settings->weights.items[input] : 1;
}

/* llvm-profgen's defaults. */
static inline struct profgen_settings profgen_default_settings(void)
{
    return (struct profgen_settings){
        .linker = NOT_SET,
        .gcov_version = NOT_SET,
        .pid = NOT_SET,
        .use_offset = true,
        .functions_from_symbols = true,
        .recursion_limit = NOT_SET,
        .max_context_depth = NOT_SET,
        .max_address_context_depth = NOT_SET,
        .infer_missing_frames = true,
        .max_search_depth = UINT32_MAX - 1,
        .merge_cold = NOT_SET,
        .cold_context_depth = 1,
        .nest = true,
        .preinline = true,
        .use_context_cost = true,
        .sort_components = true,
        .hot_inline_threshold = 1500,
        .previous_inlining_multiplier = 100,
        .growth_limit = 12,
        .size_limit_min = 100,
        .size_limit_max = 50000,
        .hot_cutoff = 990000,
        .cold_cutoff = 999999,
        .hot_count = NOT_SET,
        .cold_count = NOT_SET,
        .density_threshold = 50,
        .density_cutoff = 990000,
    };
}
