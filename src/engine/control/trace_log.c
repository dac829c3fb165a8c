#include "engine/control/trace_log.h"

enum { CHUNK_SIZE = 4096 };

static struct error *close_chunk(struct trace_log *log)
{
    if (!log->is_open)
        return NULL;
    log->is_open = false;
    pt_encoder_flush_outcomes(&log->encoder);
    struct trace_chunk chunk = {
        .pid = log->pid,
        .tid = log->tid,
        .packets = pt_encoder_packets(&log->encoder),
        .first_instruction = log->first_instruction,
        .instructions = log->counts->instructions - log->first_instruction,
        .code_version = log->version,
    };
    return log->sink->chunk(log->sink->context, &chunk);
}

static bool needs_chunk(const struct trace_log *log, u32 version)
{
    return (log->is_open && pt_encoder_packets(&log->encoder).size >= CHUNK_SIZE) ||
           version > log->version;
}

static struct error *start_chunk(struct trace_log *log, u32 version)
{
    struct error *error = close_chunk(log);
    log->is_open = true;
    log->version = MAX(log->version, version);
    log->first_instruction = log->counts->instructions;
    pt_encoder_restart(&log->encoder, &log->room, log->is_enabled ? &log->address : NULL);
    return error;
}

static void disable(struct trace_log *log)
{
    pt_encoder_disable(&log->encoder);
    log->is_enabled = false;
}

static void pause_trace(struct trace_log *log)
{
    if (!log->is_enabled)
        return;
    pt_encoder_address(&log->encoder, PT_PACKET_FUP, log->address);
    disable(log);
}

static void divert(struct trace_log *log, u64 to)
{
    pt_encoder_address(&log->encoder, PT_PACKET_FUP, log->address);
    pt_encoder_address(&log->encoder, PT_PACKET_TIP, to);
    log->address = to;
}

/* Brings a decoder to the address. A debugger, or an aborted sequence, may have moved the thread.
 */
static struct error *arrive(struct trace_log *log, u64 address, u32 version)
{
    if (log->is_enabled && log->address != address)
        divert(log, address);
    if (!log->is_open || needs_chunk(log, version))
        TRY(start_chunk(log, version));
    if (!log->is_enabled)
        pt_encoder_address(&log->encoder, PT_PACKET_ENABLE, address);
    log->is_enabled = true;
    log->address = address;
    return NULL;
}

/* For an unconditional branch. */
static ALWAYS_INLINE void encode_branch(struct pt_encoder *encoder, u8 kind, u64 following,
                                        u64 target)
{
    if (kind == BRANCH_RETURN) {
        pt_encoder_return(encoder, target);
        return;
    }
    if (kind == BRANCH_INDIRECT_CALL || (kind == BRANCH_CALL && target != following))
        pt_encoder_call(encoder, following);
    if (kind == BRANCH_INDIRECT_CALL || kind == BRANCH_INDIRECT_JUMP)
        pt_encoder_address(encoder, PT_PACKET_TIP, target);
}

static void add_tally(struct trace_counts *counts, u64 tally)
{
    counts->instructions += tally & ((1U << TALLY_BRANCHES_SHIFT) - 1);
    counts->branches += (tally & ((UINT64_C(1) << TALLY_CALLS_SHIFT) - 1)) >> TALLY_BRANCHES_SHIFT;
    counts->calls += tally >> TALLY_CALLS_SHIFT;
}

/* Goes on from edge `index` for as long as the chunk may, and returns where it stopped. This loop
 * sets the speed of tracing. Its copies stay in registers, whatever the encoder writes. */
static size_t encode_edges(struct trace_log *log, const struct path *given, size_t index)
{
    const struct path path = *given;
    const u32 version = log->version;
    const u8 *full = log->room.bytes + CHUNK_SIZE;
    struct pt_encoder encoder = log->encoder;
    u64 tally = 0;
    for (; index < path.count && encoder.next < full; index++) {
        const struct edge *edge = &path.edges[path.numbers[index]];
        if (UNLIKELY(edge->version > version))
            break;
        u8 kind = edge->kind;
        tally += edge->tally;
        pt_encoder_outcomes(&encoder, edge->conditionals, edge->is_conditional);
        if (kind >= BRANCH_CALL && kind != BRANCH_NONE)
            encode_branch(&encoder, kind, edge->start + edge->end, path_target(&path, index));
    }
    log->encoder = encoder;
    add_tally(log->counts, tally);
    return index;
}

static void count_edges(struct trace_counts *counts, const struct path *path)
{
    u64 tally = 0;
    for (size_t i = 0; i < path->count; i++)
        tally += path->edges[path->numbers[i]].tally;
    add_tally(counts, tally);
}

struct error *trace_log_path(struct trace_log *log, const struct path *path)
{
    const struct path_part *part = &path->part;
    if (!log->sink->chunk)
        count_edges(log->counts, path);
    for (size_t index = 0; log->sink->chunk && index < path->count;) {
        const struct edge *edge = &path->edges[path->numbers[index]];
        TRY(arrive(log, edge->start, edge->version));
        size_t reached = encode_edges(log, path, index);
        if (reached > index)
            log->address = path_target(path, reached - 1);
        index = reached;
    }
    if (log->sink->chunk && part->instructions) {
        TRY(arrive(log, path->after, part->version));
        pt_encoder_outcomes(&log->encoder, part->not_taken, 0);
        log->address += part->size;
    }
    log->counts->instructions += part->instructions;
    log->counts->branches += part->not_taken;
    return NULL;
}

static struct error *begin_instruction(struct trace_log *log,
                                       const struct logged_instruction *instruction)
{
    if (log->sink->chunk) {
        /* LLDB lists a system call twice if a PSB points to it. */
        if (instruction->form.kind == FORM_SYSCALL && needs_chunk(log, instruction->version))
            pause_trace(log);
        TRY(arrive(log, instruction->address, instruction->version));
    }
    log->counts->instructions++;
    log->counts->system_calls +=
        instruction->form.kind == FORM_SYSCALL || instruction->form.kind == FORM_INT_80;
    u8 branch = instruction->form.branch;
    log->counts->branches += branch != BRANCH_NONE;
    log->counts->calls += branch == BRANCH_CALL || branch == BRANCH_INDIRECT_CALL;
    return NULL;
}

static bool is_far(const struct instruction_form *form)
{
    return form->branch == BRANCH_NONE && form->kind >= FORM_SYSCALL && form->kind <= FORM_FAR;
}

struct error *trace_log_instruction(struct trace_log *log,
                                    const struct logged_instruction *instruction, u64 next)
{
    const struct instruction_form *form = &instruction->form;
    u64 following = instruction->address + form->length;
    TRY(begin_instruction(log, instruction));
    if (!log->sink->chunk)
        return NULL;
    if (form->kind == FORM_FAR)
        pt_encoder_forget_calls(&log->encoder);
    if (is_far(form))
        pt_encoder_address(&log->encoder, PT_PACKET_TIP, next);
    else if (form->branch == BRANCH_CONDITIONAL)
        pt_encoder_outcomes(&log->encoder, 1, next != following);
    else
        encode_branch(&log->encoder, form->branch, following, next);
    log->address = is_far(form) || form->branch != BRANCH_NONE ? next : following;
    return NULL;
}

struct error *trace_log_kernel_entry(struct trace_log *log,
                                     const struct logged_instruction *instruction)
{
    TRY(begin_instruction(log, instruction));
    if (log->is_enabled)
        disable(log);
    return NULL;
}

struct error *trace_log_fault(struct trace_log *log, const struct logged_instruction *instruction)
{
    const struct instruction_form *form = &instruction->form;
    if (form->branch == BRANCH_NONE && !is_far(form))
        return trace_log_instruction(log, instruction, instruction->address + form->length);
    if (form->branch <= BRANCH_CALL)
        return trace_log_instruction(log, instruction, form->operand);
    return trace_log_kernel_entry(log, instruction);
}

struct error *trace_log_signal(struct trace_log *log, u64 from, u64 handler)
{
    log->counts->signals++;
    if (!log->sink->chunk)
        return NULL;
    TRY(arrive(log, from, log->version));
    divert(log, handler);
    return NULL;
}

struct error *trace_log_flush(struct trace_log *log)
{
    pause_trace(log);
    return close_chunk(log);
}
