#include "history/outline.h"

static struct error *note_stay(void *context, const struct stay *stay)
{
    struct outline *outline = context;
    bool starts = !outline->stays.count || stay_starts_afresh(stay);
    outline->has_times |= stay->start_time != 0;
    if (!starts && stay->depth >= vec_last(&outline->stays)->depth)
        return NULL;
    return vec_push(&outline->stays, (struct outer_stay){stay->block, stay->depth, starts});
}

struct error *outline_build(struct outline *outline, const struct stay_window *window)
{
    return window_visit_stays(window,
                              &(struct stay_visitor){.context = outline, .stay = note_stay});
}

bool outline_advance(struct outline *outline, const struct stay *stay)
{
    if ((outline->end && !stay_starts_afresh(stay)) || outline->end == outline->stays.count)
        return false;
    outline->start = outline->end++;
    while (outline->end < outline->stays.count &&
           !outline->stays.items[outline->end].starts_stretch)
        outline->end++;
    return true;
}

void outline_free(struct outline *outline)
{
    vec_free(&outline->stays);
}
