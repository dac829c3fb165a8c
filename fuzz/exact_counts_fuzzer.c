/* The counts of an exact recording. What is accepted can be followed, and reads back the same. */
#include "formats/exact_counts.h"
#include "fuzzer.h"

static void follow(const struct exact_counts *counts, exact_point point, u32 context)
{
    REQUIRE(point >> 32 && point >> 32 <= counts->regions.count);
    REQUIRE(context <= counts->contexts.count);
    REQUIRE(!context || counts->contexts.items[context - 1].parent < context);
}

int LLVMFuzzerTestOneInput(const u8 *data, size_t size)
{
    SCOPED(exact_counts_free) struct exact_counts counts = {0};
    if (error_discard(exact_counts_parse(&counts, (struct bytes){data, size})))
        return 0;
    vec_for_each (context, &counts.contexts)
        follow(&counts, context->call, context->parent);
    vec_for_each (range, &counts.ranges)
        follow(&counts, range->start + range->size, range->context);
    vec_for_each (branch, &counts.branches) {
        follow(&counts, branch->from, branch->context);
        follow(&counts, branch->to ? branch->to : branch->from, 0);
    }
    AUTO_OUTPUT struct output stored = {0};
    exact_counts_write(&counts, &stored);
    SCOPED(exact_counts_free) struct exact_counts again = {0};
    REQUIRE_OK(exact_counts_parse(&again, output_content(&stored)));
    REQUIRE(again.ranges.count == counts.ranges.count &&
            again.branches.count == counts.branches.count);
    for (size_t i = 0; i < again.ranges.count; i++)
        REQUIRE(again.ranges.items[i].start == counts.ranges.items[i].start &&
                again.ranges.items[i].context == counts.ranges.items[i].context &&
                again.ranges.items[i].count == counts.ranges.items[i].count);
    return 0;
}
