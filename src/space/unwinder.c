#include "space/unwinder.h"

#include "space/dwarf_expression.h"
#include "space/x86/sampled_frame.h"

enum { MOST_FRAMES = 8192 };

bool unwinder_accepts(const struct perf_file *file, const struct perf_sample *sample)
{
    if (!sample->registers.size || !(sample->event->attr.sample_type & PERF_SAMPLE_STACK_USER))
        return false;
    const char *architecture = perf_file_feature_text(file, PERF_FEATURE_ARCH);
    if (sample->register_abi == PERF_SAMPLE_REGS_ABI_64 &&
        (!*architecture || same_text(architecture, "x86_64")) &&
        (sample->event->attr.sample_regs_user & PERF_SP_AND_PC) == PERF_SP_AND_PC)
        return true;
    warnings_add(file->warnings,
                 "%s has stack copies that are not x86-64, so they are not unwound; record with -g",
                 file->name);
    return false;
}

static struct frame_state sampled_state(const struct perf_sample *sample)
{
    struct frame_state state = {0};
    const u8 *next = sample->registers.data;
    for (size_t bit = 0; bit < COUNT_OF(dwarf_numbers); bit++) {
        if (!(sample->event->attr.sample_regs_user >> bit & 1))
            continue;
        if (dwarf_numbers[bit] != NOT_DWARF) {
            state.registers[dwarf_numbers[bit]] = load_u64(next);
            state.known |= 1U << dwarf_numbers[bit];
        }
        next += sizeof(u64);
    }
    return state;
}

static struct error *row_at(struct stack_walker *walker, u32 id, const struct unwind_row **row)
{
    TRY(vec_extend_to(&walker->row_by_place, (size_t)id + 1));
    u32 *number = &walker->row_by_place.items[id];
    if (UNLIKELY(!*number)) {
        struct place place = machine_place(walker->machine, id);
        TRY(vec_extend_to(&walker->rows, walker->rows.count + 1));
        TRY(module_unwind_row(place.module, place.address, vec_last(&walker->rows)));
        *number = (u32)walker->rows.count;
    }
    *row = &walker->rows.items[*number - 1];
    return NULL;
}

/* `value` goes in as the CFA. */
static inline bool apply_rule(const struct unwind_row *row, struct unwind_rule rule,
                              const struct frame_state *state, struct stack_copy *stack, u64 *value)
{
    if (rule.kind == RULE_UNDEFINED ||
        (rule.kind == RULE_IN_REGISTER && !frame_state_get(state, rule.source, value)))
        return false;
    if (rule.kind == RULE_AT_EXPRESSION || rule.kind == RULE_IS_EXPRESSION) {
        struct bytes expression = {row->expressions + rule.offset, rule.expression_size};
        if (!dwarf_expression_evaluate(expression, state, stack, value))
            return false;
    } else {
        *value += (u64)rule.offset;
    }
    bool is_stored = rule.kind == RULE_AT_OFFSET || rule.kind == RULE_AT_EXPRESSION;
    return !is_stored || stack_copy_read(stack, *value, value);
}

static bool step_out(const struct unwind_row *row, struct stack_copy *stack,
                     struct frame_state *state)
{
    u64 cfa = 0;
    if (!apply_rule(row, row->cfa, state, stack, &cfa) ||
        (cfa <= state->registers[UNWIND_SP] && !row->is_signal_frame &&
         row->registers[UNWIND_PC].kind != RULE_IN_REGISTER))
        return false;
    struct frame_state caller = *state;
    caller.registers[UNWIND_SP] = cfa;
    caller.known &= ~(1U << UNWIND_PC);
    for (unsigned number = 0; number < UNWIND_REGISTERS; number++) {
        struct unwind_rule rule = row->registers[number];
        /* Compilers leave the rule of a register that an epilogue has popped. */
        bool was_popped = rule.kind == RULE_AT_OFFSET && cfa + (u64)rule.offset < stack->address;
        if (rule.kind == RULE_SAME || was_popped)
            continue;
        caller.registers[number] = cfa;
        caller.known &= ~(1U << number);
        if (apply_rule(row, rule, state, stack, &caller.registers[number]))
            caller.known |= 1U << number;
    }
    *state = caller;
    return caller.known >> UNWIND_PC & 1;
}

static bool is_mapped(const struct machine *machine, u32 place)
{
    enum module_kind kind = machine_place(machine, place).module->kind;
    return kind != MODULE_UNKNOWN && kind != MODULE_KERNEL;
}

static enum stack_end explain_end(const struct stack_walker *walker,
                                  const struct perf_sample *sample, const struct stack_copy *stack)
{
    if (!stack->was_overrun)
        return STACK_NO_RULE;
    if (stack->bytes.size >= sample->event->attr.sample_stack_user)
        return STACK_COPY_TOO_SHORT;
    /* After a guess, it is likelier that the stack has simply ended. */
    return walker->first_guess ? STACK_NO_RULE : STACK_PAGE_ABSENT;
}

struct error *unwind_user_stack(struct stack_walker *walker, const struct perf_sample *sample,
                                u64 moment)
{
    struct machine *machine = walker->machine;
    struct space *space;
    TRY(machine_space(machine, sample->origin.pid, moment, &space));
    struct frame_state state = sampled_state(sample);
    struct stack_copy stack = {.address = state.registers[UNWIND_SP], .bytes = sample->stack};
    bool is_return = false;
    walker->end = STACK_NO_RULE;
    for (size_t depth = 0; depth < MOST_FRAMES; depth++) {
        struct stack_frame frame = {.address = state.registers[UNWIND_PC] - is_return};
        TRY(machine_locate(machine, space, frame.address, moment, &frame.place));
        if (depth && !is_mapped(machine, frame.place))
            break;
        const struct unwind_row *row;
        TRY(row_at(walker, frame.place, &row));
        /* A handler returns to the very start of its trampoline. */
        if (row->is_known && row->is_signal_frame && is_return)
            TRY(machine_locate(machine, space, ++frame.address, moment, &frame.place));
        TRY(vec_push(&walker->frames, frame));
        if (!row->is_known && !walker->first_guess)
            walker->first_guess = (u32)walker->frames.count;

        stack.was_overrun = false;
        bool is_outermost = row->is_known && row->registers[UNWIND_PC].kind == RULE_UNDEFINED;
        if (!is_outermost && !step_out(row->is_known ? row : &frame_pointer_row, &stack, &state)) {
            walker->end = explain_end(walker, sample, &stack);
            break;
        }
        if (is_outermost || !state.registers[UNWIND_PC]) {
            walker->end = STACK_COMPLETE;
            break;
        }
        is_return = !(row->is_known && row->is_signal_frame);
    }
    return NULL;
}
