#include "report/profile/profile_names.h"

#include <limits.h>
#include <stdio.h>

enum { PROGRESS_STEP = 256 };

struct namer {
    struct profile *profile;
    struct map text_by_pointer; /* spares hashing a long name again */
    struct map function_by_name;
    source_stack stack;
};

static void namer_free(struct namer *namer)
{
    map_free(&namer->text_by_pointer);
    map_free(&namer->function_by_name);
    vec_free(&namer->stack);
}

static struct error *text_id(struct namer *namer, const char *text, u32 *id)
{
    const struct map_entry *known = map_find(&namer->text_by_pointer, (uintptr_t)text, 0);
    if (known) {
        *id = (u32)known->value;
        return NULL;
    }
    TRY(interner_add_text(&namer->profile->texts, text, id));
    return map_set(&namer->text_by_pointer, (uintptr_t)text, 0, *id);
}

static struct error *label_unnamed(struct namer *namer, struct place place,
                                   struct profile_function *function)
{
    struct symbol extent = {0};
    if (!function->is_inlined && !namer->profile->options.merges_unnamed)
        TRY(module_symbol(place.module, place.address, &extent));
    function->is_distinct = extent.size != 0;
    if (!function->is_distinct)
        return text_id(namer, "[unknown]", &function->name);
    char label[NAME_MAX + sizeof "+0x0123456789abcdef"];
    snprintf(label, sizeof label, "%.*s+0x%" PRIx64, NAME_MAX, module_short_name(place.module),
             extent.start);
    return interner_add_text(&namer->profile->texts, label, &function->name);
}

static struct error *function_id(struct namer *namer, struct place place, const char *name,
                                 bool is_inlined, u32 *id)
{
    const struct module *module = place.module;
    struct profile_function function = {.kind = module->kind,
                                        .is_inlined = is_inlined,
                                        .is_named = name != NULL,
                                        .is_distinct = true};
    TRY(name ? text_id(namer, name, &function.name) : label_unnamed(namer, place, &function));
    TRY(text_id(namer, module_short_name(module), &function.module));
    const struct map_entry *entry;
    TRY_ALLOC(entry = map_get(&namer->function_by_name, function.name,
                              (u64)function.module << 1 | is_inlined));
    *id = (u32)(entry - namer->function_by_name.entries.items);
    return *id < namer->profile->functions.count ? NULL
                                                 : vec_push(&namer->profile->functions, function);
}

static struct error *name_site(struct namer *namer, struct profile_site *site)
{
    struct profile *profile = namer->profile;
    TRY(input_frames(site->input, site->place, &namer->stack));
    site->first_frame = (u32)profile->frames.count;
    site->frame_count = profile->options.hides_inlined ? 1 : (u32)namer->stack.count;
    for (u32 depth = 0; depth < site->frame_count; depth++) {
        const struct source_frame *source = vec_last(&namer->stack) - depth;
        struct profile_frame frame = {
            .file = PROFILE_NONE, .line = source->line, .function_line = source->function_line};
        TRY(function_id(namer, site->place, source->function, depth > 0, &frame.function));
        if (source->file)
            TRY(text_id(namer, source->file, &frame.file));
        TRY(vec_push(&profile->frames, frame));
    }
    return NULL;
}

struct error *profile_name_sites(struct profile *profile, struct warnings *warnings)
{
    SCOPED(namer_free) struct namer namer = {.profile = profile};
    for (size_t i = 0; i < profile->sites.count; i++) {
        if (i % PROGRESS_STEP == 0)
            warnings_progress(warnings, "naming", i, profile->sites.count);
        TRY(name_site(&namer, &profile->sites.items[i]));
    }
    return NULL;
}
