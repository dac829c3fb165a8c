#include "report/profile/own_frames.h"

enum frame_kind { KIND_UNSEEN, KIND_PROGRAM, KIND_RUNTIME, KIND_OTHER };

static struct error *find_kind(const struct stack_walker *walker, u32 id, u8 *kind)
{
    const struct runtime *runtime = walker->space->runtime;
    struct place place = machine_place(walker->machine, id);
    bool is_generated = place.module->kind == MODULE_JIT;
    *kind = is_generated ? KIND_PROGRAM : KIND_OTHER;
    if (place.module->kind == MODULE_FILE && runtime_of_file(place.module->path))
        *kind = KIND_RUNTIME;
    struct symbol symbol = {0};
    if (*kind != KIND_OTHER && (runtime->own_names || runtime->unknown_frame))
        TRY(module_symbol(place.module, place.address, &symbol));
    if (symbol.name && runtime_pattern_matches(runtime->unknown_frame, symbol.name))
        *kind = KIND_PROGRAM;
    else if (symbol.name && is_generated &&
             runtime_pattern_matches(runtime->own_names, symbol.name))
        *kind = KIND_RUNTIME;
    return NULL;
}

struct error *own_frames_hide(struct stack_walker *walker, u8_vec *kinds)
{
    if (!walker->space->runtime)
        return NULL;
    bool has_program = false;
    TRY(vec_extend_to(kinds, machine_place_count(walker->machine)));
    vec_for_each (frame, &walker->frames) {
        if (!kinds->items[frame->place])
            TRY(find_kind(walker, frame->place, &kinds->items[frame->place]));
        has_program |= kinds->items[frame->place] == KIND_PROGRAM;
    }
    size_t kept = 0;
    vec_for_each (frame, &walker->frames)
        if (!has_program || kinds->items[frame->place] != KIND_RUNTIME)
            walker->frames.items[kept++] = *frame;
    walker->frames.count = kept;
    return NULL;
}
