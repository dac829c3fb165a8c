#include "report/profile/deoptimizations.h"

#include "base/escape.h"
#include "code/jit_module.h"

enum { MOST_SHOWN = 8 };

static bool belongs_with(const struct jitdump_function *function, const struct module *module)
{
    struct jitdump *dump;
    const struct jitdump_function *own = jit_module_function(module, &dump);
    size_t index = own ? ((uintptr_t)function - (uintptr_t)dump->functions.items) / sizeof *own : 0;
    return own && index < dump->functions.count && function->first == own->first;
}

static int compare_counts(const void *a, const void *b)
{
    const struct deoptimization_count *left = a, *right = b;
    return left->count != right->count ? COMPARE(right->count, left->count)
                                       : strcmp(left->function, right->function);
}

struct error *deoptimizations_count(const struct profile *profile, const struct module *module,
                                    deoptimization_count_vec *counts)
{
    AUTO_VEC jit_change_vec changes = {0};
    SCOPED(interner_free) struct interner keys = {0};
    AUTO_OUTPUT struct output key = {0};
    vec_for_each (input, &profile->inputs)
        TRY(jit_changes_add_deoptimizations(*input, &changes));
    vec_for_each (change, &changes) {
        if (module && !belongs_with(change->function, module))
            continue;
        u32 id;
        key.buffer.count = 0;
        output_text(&key, change->function->name);
        jit_deoptimization_write(&change->cause, &key);
        TRY(output_check(&key));
        TRY(interner_add(&keys, key.buffer.items, key.buffer.count, &id));
        if (id == counts->count)
            TRY(vec_push(counts,
                         (struct deoptimization_count){change->function->name, change->cause, 0}));
        counts->items[id].count++;
    }
    vec_sort(counts, compare_counts);
    return NULL;
}

struct error *deoptimizations_write_text(const struct profile *profile, const struct module *module,
                                         struct output *output)
{
    AUTO_VEC deoptimization_count_vec counts = {0};
    TRY(deoptimizations_count(profile, module, &counts));
    if (!counts.count)
        return NULL;
    output_text(output, "Deoptimizations:\n");
    for (size_t i = 0; i < MIN(counts.count, (size_t)MOST_SHOWN); i++) {
        AUTO_OUTPUT struct output line = {0};
        output_printf(&line, "%9" PRIu64 "  %s", counts.items[i].count, counts.items[i].function);
        jit_deoptimization_write(&counts.items[i].cause, &line);
        const char *text;
        TRY_ALLOC(text = output_as_text(&line));
        output_escaped(output, text, NULL);
        output_char(output, '\n');
    }
    if (counts.count > MOST_SHOWN)
        output_printf(output, "%9s  and %zu more kinds; 'script --show-jit-events' lists all\n", "",
                      counts.count - MOST_SHOWN);
    output_char(output, '\n');
    return NULL;
}
