#include "engine/cache/x86/departure.h"

#include "base/cursor.h"
#include "base/signals.h"
#include "engine/cache/x86/call_log.h"

/* What is known of the thread while its state is put together. */
struct reckoning {
    const struct stopped_visitor *visitor;
    const struct site *site;
    struct departure *departure;
    struct registers found;
    size_t position; /* in bytes of the log */
    bool is_pending;
};

u64 departure_undo(struct context *context, u64 context_address, u64 resume,
                   struct registers *registers)
{
    context->rax = registers->rax;
    context->rcx = registers->rcx;
    context->rdx = registers->rdx;
    context->rsi = registers->rsi;
    context->rdi = registers->rdi;
    context->r8 = registers->r8;
    context->r9 = registers->r9;
    context->r10 = registers->r10;
    context->r11 = registers->r11;
    context->target = registers->rip;
    u64 gs_base = context->gs_base = registers->gs_base;
    registers->rip = resume;
    registers->gs_base = context_address;
    registers_forget_call(registers);
    return gs_base;
}

struct system_call context_call(const struct context *context, bool is_made)
{
    const struct context *c = context;
    return (struct system_call){(u64)(i64)(i32)(is_made ? c->call : c->rax),
                                {c->rdi, c->rsi, c->rdx, c->r10, c->r8, c->r9},
                                (i64)c->rax};
}

static u64 scratch(const struct reckoning *r, size_t offset)
{
    return load_u64((const u8 *)r->visitor->context->log + offset);
}

static void restore_borrowed(const struct reckoning *r)
{
    const struct context *context = r->visitor->context;
    struct registers *registers = &r->departure->registers;
    u8 state = r->site->state;
    if (!(state & OWN_R10))
        registers->r10 = context->r10;
    if (!(state & OWN_R11))
        registers->r11 = context->r11;
    if (state & SAVED_RCX)
        registers->rcx = scratch(r, SCRATCH_RCX);
    if (state & RCX_IN_R10)
        registers->rcx = r->found.r10;
    if (r->site->kind >= SITE_LOGGING) {
        registers->rsp = context->rsp;
        if (state & SAVED_FLAGS)
            registers->eflags = call_log_saved_flags(context);
    } else if (state & SAVED_SPARE) {
        *registers_at(registers, r->site->spare) = context->spare;
    }
    if (r->site->kind >= SITE_ASKING) {
        registers->rax = context->rax;
        registers->rcx = context->rcx;
        registers->rdx = context->rdx;
        registers->rsi = context->rsi;
        registers->rdi = context->rdi;
    }
    registers->gs_base = r->visitor->gs_base;
}

/* The part of a fragment before `offset` is taken out of the counters, and becomes the path's. */
static void stop_inside(const struct reckoning *r, const struct fragment *fragment, size_t offset,
                        bool has_counted)
{
    const struct translation *translation = r->visitor->translation;
    const struct edge *edges = &translation->edges.items[fragment->first_edge];
    struct path_part part = {.size = (u32)offset, .version = edges->version};
    for (size_t end = 1; end <= offset; end++)
        part.instructions += fragment->instruction_ends[end / 64] >> end % 64 & 1;
    for (size_t i = 0; i < fragment->edge_count; i++)
        part.not_taken += edges[i].kind == BRANCH_CONDITIONAL && edges[i].end <= offset;
    u64 *counters = (u64 *)((u8 *)r->visitor->context->log + COUNTERS_AT) + fragment->first_edge;
    for (size_t i = 0; translation->counts && i < part.not_taken + has_counted; i++)
        counters[i]--;
    r->departure->path.after = fragment->start;
    r->departure->path.part = part;
    r->departure->registers.rip = fragment->start + offset;
}

/* Finishes the edge that the thread is on, and says where that leads. */
static u64 finish_edge(const struct reckoning *r)
{
    const struct translation *translation = r->visitor->translation;
    const struct site *site = r->site;
    struct registers *registers = &r->departure->registers;
    const struct edge *edge =
        &translation->edges.items[site->kind == SITE_ENTRY ? 0 : site->subject];
    u64 following = edge->start + edge->end, direct = following + (u64)(i64)edge->distance;
    switch (site->kind) {
    case SITE_ENTRY:
        return translation->fragments.items[site->subject].start;
    case SITE_WAY_OUT:
        return load_u64(translation->cold.code.start + site->place + WAY_OUT_ADDRESS_AT);
    case SITE_TARGET_SCRATCH:
        return scratch(r, translation_target_scratch(translation));
    case SITE_JUMPING:
        return direct;
    case SITE_CALLING:
        registers->rsp -= site->offset;
        code_view_poke(r->visitor->view, registers->rsp, following);
        return edge->kind == BRANCH_CALL ? direct : r->found.r10;
    case SITE_RETURNING:
        registers->rsp += site->offset;
        code_view_poke(r->visitor->view, registers->rsp - sizeof(u64), r->found.r10);
        return r->found.r10;
    case SITE_CALLED_KERNEL:
        return registers->rcx = following;
    case SITE_ASKING:
    case SITE_LOGGING:
    case SITE_LOGGING_RESULT:
        return r->visitor->context->target;
    case SITE_LOGGED:
        registers->rax = r->visitor->context->result;
        registers->r11 = call_log_saved_flags(r->visitor->context);
        r->departure->ticks_left--;
        return registers->rcx = r->visitor->context->target + SYSCALL_SIZE;
    default:
        return r->found.r10;
    }
}

static void locate(struct reckoning *r)
{
    const struct translation *translation = r->visitor->translation;
    const struct site *site = r->site;
    struct departure *departure = r->departure;
    if (site->kind > SITE_CHECK) {
        r->is_pending = site->kind < SITE_LEAVING;
        departure->path.after = departure->registers.rip = finish_edge(r);
        u32 last = r->visitor->context->log[0];
        if (translation_counts_target_of(translation, last) && !(site->state & HAS_COUNTED))
            departure->uncounted = last;
        return;
    }
    size_t offset = site->offset;
    if (site->kind == SITE_COPY)
        offset += r->found.rip - (translation->hot.code.address + site->place);
    stop_inside(r, &translation->fragments.items[site->subject], offset, site->state & HAS_COUNTED);
    departure->is_mid_instruction = site->state & HAS_BEGUN;
    departure->ticks_left += (site->state & HAS_COUNTED) != 0;
}

static void undo_last_branch(const struct reckoning *r, size_t *log_end)
{
    const struct translation *translation = r->visitor->translation;
    struct departure *departure = r->departure;
    bool logs = translation_logs(translation);
    if (logs && *log_end <= COUNTERS_AT / sizeof(u32))
        return;
    u32 number = r->visitor->context->log[logs ? *log_end - 1 : 0];
    if (!number || number >= translation->edges.count)
        return;
    *log_end -= logs;
    departure->ticks_left++;
    const struct edge *edge = &translation->edges.items[number];
    if (edge->kind == BRANCH_RETURN)
        departure->registers.rsp -= 8U + (u32)edge->distance;
    departure->has_pushed = edge->kind == BRANCH_CALL || edge->kind == BRANCH_INDIRECT_CALL;
    if (departure->has_pushed) { /* over what may be its operand */
        code_view_poke(r->visitor->view, departure->registers.rsp, departure->registers.rip);
        departure->registers.rsp += 8;
    }
    departure->must_step = true;
    departure->uncounted = 0;
    stop_inside(r, vec_floor(&translation->fragments, first_edge, number), edge->end - edge->length,
                true);
}

static void find_call(const struct reckoning *r)
{
    struct departure *departure = r->departure;
    struct registers *registers = &departure->registers;
    u64 number = r->site->kind > SITE_CHECK ? r->visitor->context->call : NO_SYSTEM_CALL;
    registers->orig_rax = number;
    departure->call = registers_call(registers);
    bool is_leaving_kernel = r->site->kind == SITE_CALLED_KERNEL && (r->site->state & OWN_R11);
    registers->orig_rax = is_leaving_kernel ? r->found.orig_rax : NO_SYSTEM_CALL;
}

static void find_unlogged_call(const struct reckoning *r)
{
    const struct context *context = r->visitor->context;
    struct departure *departure = r->departure;
    bool is_fresh = r->site->kind == SITE_LOGGING_RESULT;
    departure->call = registers_next_call(&departure->registers);
    departure->call.result = (i64)(is_fresh ? r->found.rax : context->result);
    if (!is_fresh && (!context->has_called || r->site->kind == SITE_LOGGED))
        departure->call.number = NO_SYSTEM_CALL;
    registers_forget_call(&departure->registers);
}

static bool is_own_doing(const struct reckoning *r, const siginfo_t *info)
{
    enum { CAUSE_SECCOMP = 1 }; /* of the call before, if it enters the cache straight after that */
    const struct site *site = r->site;
    if (info->si_signo == SIGSEGV || info->si_signo == SIGBUS) {
        if (site->kind == SITE_CHECK) /* the original has gone */
            code_view_forget(r->visitor->view, r->departure->registers.rip, FORM_MAX_LENGTH);
        /* A call may count bytes that it did not write, and that cannot be read for the log. */
        if (site->kind == SITE_LOGGING && r->visitor->context->has_called)
            return true;
        /* A return writes to the stack, which need not allow it. */
        return site->kind == SITE_CHECK ||
               (site->state & (HAS_BEGUN | SAVED_RCX)) == (HAS_BEGUN | SAVED_RCX);
    }
    if (info->si_signo == SIGSYS) /* where the kernel does not tell of syscall user dispatch */
        return site->kind == SITE_ASKING &&
               (info->si_code != CAUSE_SECCOMP ||
                (!r->visitor->translation->ticks && (u64)info->si_call_addr == r->found.rip));
    /* It comes after no instruction of the program's. */
    return info->si_signo == SIGTRAP && info->si_code == TRAP_TRACE &&
           registers_step_themselves(&r->found);
}

static struct error *correct_signal(const struct reckoning *r)
{
    struct tracee *tracee = r->visitor->tracee;
    siginfo_t info;
    int signal = tracee->stop.signal;
    if (!signal_is_fault(signal) && signal != SIGTRAP && signal != SIGSYS)
        return NULL;
    TRY(tracee_get_siginfo(tracee, &info));
    if (info.si_code <= 0) /* sent by a process */
        return NULL;
    bool is_own = is_own_doing(r, &info);
    r->departure->must_step |= is_own;
    /* What a watchpoint sees of a return after its load is the cache's stores. */
    if (is_own ||
        (signal == SIGTRAP && info.si_code == TRAP_HWBKPT && r->site->kind == SITE_RETURNING)) {
        tracee->stop.signal = 0;
        return NULL;
    }
    if ((u64)info.si_addr != r->found.rip)
        return NULL;
    info.si_addr = (void *)r->departure->registers.rip;
    return tracee_set_siginfo(tracee, &info);
}

struct error *departure_make(const struct stopped_visitor *visitor, struct departure *departure,
                             size_t *log_end)
{
    const struct translation *translation = visitor->translation;
    struct reckoning r = {.visitor = visitor, .departure = departure};
    TRY(tracee_get_registers(visitor->tracee, &r.found));
    r.site = translation_find_site(translation, r.found.rip - translation->hot.code.address);
    if (!r.site)
        return error_new("thread %d left the code cache unexpectedly, for %#" PRIx64,
                         visitor->tracee->tid, r.found.rip);
    u64 position = r.site->state & (OWN_R11 | LOST_R11) ? visitor->context->position : r.found.r11;
    r.position = position - (visitor->context_address + SLOT(log));
    /* A damaged log must not keep the thread from getting its registers back. */
    bool is_damaged = !translation->is_silent && r.position >= visitor->log_size;
    departure->ticks_left = translation->is_silent ? position : visitor->context->ticks_left;
    r.position = is_damaged ? 0 : r.position;
    departure->registers = r.found;
    restore_borrowed(&r);
    locate(&r);
    if (translation->ticks)
        find_unlogged_call(&r);
    else
        find_call(&r);
    *log_end = translation_logs(translation) ? r.position / sizeof(u32) + r.is_pending : 0;
    if (address_is_non_canonical(departure->registers.rip))
        undo_last_branch(&r, log_end);
    *log_end = is_damaged ? SIZE_MAX : *log_end;
    TRY(tracee_set_registers(visitor->tracee, &departure->registers));
    return visitor->tracee->stop.kind == STOP_SIGNAL ? correct_signal(&r) : NULL;
}
