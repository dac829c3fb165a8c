#include "pgo/binary/reach.h"

#include "pgo/model/tally.h"

enum { WARNING_PERCENT = 5 };

const char *loss_reason(enum loss loss)
{
    static const char *const reasons[LOSS_COUNT] = {
        [LOSS_STUB] = "in the stubs that call libraries",
        [LOSS_NO_SYMBOL] = "in no function of the symbol table",
        [LOSS_NO_DEBUG_INFO] = "in code without debug information",
        [LOSS_NO_SPLIT_DWARF] = "in code whose .dwo file is missing or unusable",
        [LOSS_NO_FUNCTION] = "in no function of the debug information",
        [LOSS_NO_FUNCTION_LINES] = "in functions whose names or lines no compiler will match",
        [LOSS_NO_PROBES] = "in functions without pseudo probes",
        [LOSS_NO_CALLER_LINES] = "below a caller without line information, as in a static libc",
    };
    return reasons[loss];
}

const char *profiling_flag_remedy(struct producer producer)
{
    return producer.compiler == COMPILER_RUSTC
               ? "compile with -Cdebuginfo=1 -Zdebug-info-for-profiling"
               : "compile with -fdebug-info-for-profiling";
}

static const char *debug_info_remedy(const struct profiled_binary *binary)
{
    if (file_is_from_bolt(binary->file))
        return "give llvm-bolt --update-debug-sections, or record the binary that it was given";
    return file_mentions(binary->file, "rustc version")
               ? "compile with -Cdebuginfo=1, and C code with -g"
               : "compile with -g";
}

static const char *remedy_for(enum loss loss, const struct profiled_binary *binary,
                              struct producer producer)
{
    switch (loss) {
    case LOSS_NO_SYMBOL:
        return "do not strip the binary";
    case LOSS_NO_DEBUG_INFO:
        return debug_info_remedy(binary);
    case LOSS_NO_SPLIT_DWARF:
        return "put the .dwo files or a .dwp package beside the binary, or pass --dwp";
    case LOSS_NO_FUNCTION:
    case LOSS_NO_FUNCTION_LINES:
        if (producer_is_llvm(producer))
            return profiling_flag_remedy(producer);
        return producer.compiler == COMPILER_GCC
                   ? "compile with -g, and with no flag that lessens it"
                   : NULL; /* assembly, which takes no profile */
    case LOSS_NO_PROBES:
        return "compile with -fpseudo-probe-for-profiling, or pass --use-dwarf-correlation";
    case LOSS_NO_CALLER_LINES:
        return "pass --ignore-stack-samples, or build with pseudo probes";
    default:
        return NULL;
    }
}

static bool is_in_stub(const struct profiled_binary *binary, code_offset offset)
{
    vec_for_each (section, &binary->file->sections)
        if ((section->flags & SHF_EXECINSTR) &&
            binary->code.origin + offset - section->address < section->size)
            return starts_with(section->name, ".plt") || same_text(section->name, ".iplt");
    return false;
}

static bool has_probes(const struct profiled_binary *binary, code_offset offset)
{
    const struct function_range *range = function_range_at(&binary->functions, offset);
    size_t first = range ? probe_index_from(&binary->probes, range->start) : SIZE_MAX;
    return first < binary->probes.by_address.count &&
           binary->probes.by_address.items[first].offset < range->end;
}

static struct error *find_line_loss(struct profiled_binary *binary, code_offset offset,
                                    const struct debug_unit *unit, enum loss *loss)
{
    u32 location;
    TRY(location_at(&binary->locations, offset, &location));
    if (location == EMPTY_PATH && unit->split_problem) {
        *loss = LOSS_NO_SPLIT_DWARF;
    } else if (location == EMPTY_PATH) {
        *loss = unit->exists ? LOSS_NO_FUNCTION : LOSS_NO_DEBUG_INFO;
    } else if (binary->settings->format == FORMAT_GCC) {
        source_stack *frames = &binary->locations.frames;
        TRY(debug_info_frames(binary->dwarf, binary->code.origin + offset, frames));
        vec_for_each (frame, frames)
            *loss = frame->function_line ? *loss : LOSS_NO_FUNCTION_LINES;
    } else if (!unit->has_function_lines) {
        *loss = unit->split_problem ? LOSS_NO_SPLIT_DWARF : LOSS_NO_FUNCTION_LINES;
    }
    return NULL;
}

static struct error *find_loss(struct profiled_binary *binary, code_offset offset,
                               struct debug_unit *unit, enum loss *loss)
{
    *loss = LOSS_NONE;
    if (settings_go_by_symbols(binary->settings)) {
        *loss = symbol_function_at(&binary->symbol_functions, offset) ? LOSS_NONE : LOSS_NO_SYMBOL;
        return NULL;
    }
    TRY(profiled_binary_unit(binary, offset, unit));
    if (!binary->probe_file)
        return find_line_loss(binary, offset, unit, loss);
    *loss = has_probes(binary, offset) ? LOSS_NONE : LOSS_NO_PROBES;
    return NULL;
}

static void add_loss(struct loss_sum *sum, struct loss_sum more)
{
    more.weight = add_saturating(sum->weight, more.weight);
    if (more.heaviest > sum->heaviest)
        *sum = more;
    sum->weight = more.weight;
}

struct error *reach_add(struct profile_reach *reach, struct profiled_binary *binary,
                        code_offset offset, bool lacks_caller_lines, u64 weight)
{
    struct debug_unit unit = {0};
    enum loss loss;
    TRY(find_loss(binary, offset, &unit, &loss));
    struct producer producer = producer_parse(unit.producer);
    reach->total = add_saturating(reach->total, weight);
    reach->in_go = add_saturating(reach->in_go, producer.compiler == COMPILER_GO ? weight : 0);
    if (loss == LOSS_NONE && !lacks_caller_lines)
        return NULL;
    if (loss == LOSS_NONE)
        loss = LOSS_NO_CALLER_LINES;
    else if (is_in_stub(binary, offset))
        loss = LOSS_STUB;
    add_loss(&reach->losses[loss],
             (struct loss_sum){weight, weight, profiled_binary_symbol(binary, offset),
                               remedy_for(loss, binary, producer),
                               unit.split_problem ? error_message(unit.split_problem) : NULL});
    return NULL;
}

void reach_merge(struct profile_reach *into, const struct profile_reach *from)
{
    into->total = add_saturating(into->total, from->total);
    into->in_go = add_saturating(into->in_go, from->in_go);
    for (enum loss loss = 0; loss < LOSS_COUNT; loss++)
        add_loss(&into->losses[loss], from->losses[loss]);
}

enum loss reach_worst_loss(const struct profile_reach *reach)
{
    enum loss worst = LOSS_NONE;
    for (enum loss loss = 0; loss < LOSS_COUNT; loss++)
        if (reach->losses[loss].remedy && reach->losses[loss].weight > reach->losses[worst].weight)
            worst = loss;
    return worst;
}

void reach_warn(const struct profile_reach *reach, const char *what, struct warnings *warnings)
{
    for (enum loss loss = 0; loss < LOSS_COUNT; loss++) {
        const struct loss_sum *sum = &reach->losses[loss];
        double percent = 100.0 * (double)sum->weight / (double)MAX(reach->total, 1);
        if (sum->remedy && percent >= WARNING_PERCENT)
            warnings_add(warnings, "%.0f%% of the %s in the binary are %s (%s); %s", percent, what,
                         loss_reason(loss), sum->detail ? sum->detail : sum->symbol, sum->remedy);
    }
    if (reach->in_go > reach->total / 2)
        warnings_add(warnings, "this is Go code, and 'go build -pgo' reads none of these formats; "
                               "use 'perfloom report --format pprof'");
}
