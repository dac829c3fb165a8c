#include "report/export/lcov.h"

#include "base/escape.h"
#include "report/export/coverage.h"

struct lcov_totals {
    size_t found, hit;
};

static void write_name(const char *name, struct output *output)
{
    output_escaped(output, name, NULL);
    output_char(output, '\n');
}

static void write_branch(const struct covered *branch, u32 block, struct lcov_totals *totals,
                         struct output *output)
{
    const u64 ways[] = {branch->count - branch->taken, branch->taken};
    for (u32 way = 0; way < COUNT_OF(ways); way++) {
        output_printf(output, "BRDA:%u,%u,%u,", branch->line, block, way);
        if (branch->count)
            output_printf(output, "%" PRIu64 "\n", ways[way]);
        else
            output_text(output, "-\n");
        totals->found++;
        totals->hit += ways[way] > 0;
    }
}

/* Those of one file and kind. */
static void write_group(const struct covered *first, const struct covered *end,
                        struct output *output)
{
    static const char *const prefixes[] = {"FN", "BR", "L"};
    struct lcov_totals totals = {0};
    for (const struct covered *item = first; item < end && item->function; item++) {
        output_printf(output, "FN:%u,", item->line);
        write_name(item->function, output);
    }
    u32 block = 0;
    for (const struct covered *item = first; item < end; item++) {
        if (item->kind == COVERED_BRANCH) {
            block = item > first && item[-1].line == item->line ? block + 1 : 0;
            write_branch(item, block, &totals, output);
            continue;
        }
        if (item->function) {
            output_printf(output, "FNDA:%" PRIu64 ",", item->count);
            write_name(item->function, output);
        } else {
            output_printf(output, "DA:%u,%" PRIu64 "\n", item->line, item->count);
        }
        totals.found++;
        totals.hit += item->count > 0;
    }
    const char *prefix = prefixes[first->kind];
    output_printf(output, "%sF:%zu\n%sH:%zu\n", prefix, totals.found, prefix, totals.hit);
}

struct error *lcov_write(const struct profile *profile, struct warnings *warnings,
                         struct output *output)
{
    SCOPED(source_coverage_free) struct source_coverage coverage = {0};
    TRY(source_coverage_make(&coverage, profile, warnings));
    const struct covered *all = coverage.all.items, *last = all + coverage.all.count;
    for (const struct covered *first = all, *end = all; first < last; first = end) {
        while (end < last && end->file == first->file && end->kind == first->kind)
            end++;
        if (first == all || first[-1].file != first->file) {
            output_text(output, "TN:\nSF:");
            write_name(first->file, output);
        }
        write_group(first, end, output);
        if (end == last || end->file != first->file)
            output_text(output, "end_of_record\n");
    }
    return NULL;
}
