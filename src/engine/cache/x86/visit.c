#include "engine/cache/visit.h"

#include "base/signals.h"

static u64 address_of(const struct visit *visit, u32 place)
{
    return visit->cache->translation.code.address + place;
}

static void grant(struct visit *visit, const struct visit_terms *terms, u32 place)
{
    struct context *context = visit->context;
    bool is_first_half_busy = visit->unread < MIN(visit->unread_end, LOG_HALF);
    visit->granted = (is_first_half_busy ? 2 : 1) * LOG_HALF - terms->room;
    context->position = visit->start = visit->granted;
    context->patience = terms->patience;
    context->next = address_of(visit, place);
    context->is_asking = 0;
}

struct error *visit_begin(struct visit *visit, struct cache *cache, struct tracee *tracee,
                          const struct registers *registers, const struct visit_terms *terms,
                          enum obstacle *obstacle)
{
    struct cache_request request = {tracee, registers->rip, .ahead = terms->ahead};
    u32 place;
    TRY(cache_find(cache, &request, &place, obstacle));
    if (!*obstacle && !(visit->context = cache_take_context(cache, &visit->context_index)))
        *obstacle = OBSTACLE_CROWDED;
    if (*obstacle)
        return NULL;
    visit->cache = cache;
    visit->tracee = tracee;
    visit->unread = visit->unread_end = 0;
    visit->is_dismissed = false;
    struct context *context = visit->context;
    context->rax = registers->rax;
    context->rcx = registers->rcx;
    context->rdx = registers->rdx;
    context->r11 = registers->r11;
    context->target = registers->rip;
    context->gs_base = visit->gs_base = registers->gs_base;
    grant(visit, terms, place);
    struct registers diverted = *registers;
    diverted.rip = address_of(visit, cache->translation.routines.resume);
    diverted.gs_base = cache_memory_address(&cache->memory, context);
    diverted.orig_rax = NO_SYSTEM_CALL;
    struct error *error = tracee_set_registers(tracee, &diverted);
    if (error)
        visit_abandon(visit);
    return error ? error : tracee_resume(tracee, RESUME_SKIP_SYSCALL, 0);
}

/* The log */

static struct error *overwritten(const struct visit *visit)
{
    return error_remedy(
        error_new("process %d has overwritten the code cache's log", visit->tracee->pid),
        "it writes through a wild pointer; `--backend step` needs no cache");
}

/* What it has logged so far becomes the unread part. */
static struct error *seal_log(struct visit *visit)
{
    u32 position = visit->context->position;
    if (position < visit->start || position - visit->start > LOG_HALF || position > 2 * LOG_HALF)
        return overwritten(visit);
    visit->unread = visit->start;
    visit->unread_end = visit->start = position;
    return NULL;
}

static bool are_all_below(const u32 *numbers, size_t count, u32 limit)
{
    typedef u32 four __attribute__((vector_size(16), aligned(4)));
    four beyond = {0};
    size_t i = 0;
    for (; i + 4 <= count; i += 4)
        beyond |= (four)(*(const four *)(numbers + i) >= limit);
    for (; i < count; i++)
        beyond[0] |= numbers[i] >= limit;
    return !(beyond[0] | beyond[1] | beyond[2] | beyond[3]);
}

/* Leaves room in `storage` for one more number. */
struct error *visit_take_path(struct visit *visit, u32_vec *storage, struct path *path)
{
    const struct translation *translation = &visit->cache->translation;
    size_t count = visit->unread_end - visit->unread;
    TRY(vec_reserve(storage, count + 1));
    memcpy(storage->items, visit->context->log + visit->unread, count * sizeof(u32));
    visit->unread = visit->unread_end;
    if (!are_all_below(storage->items, count, (u32)translation->edges.count))
        return overwritten(visit);
    *path = (struct path){translation->edges.items, storage->items, count, .after = visit->target};
    return NULL;
}

/* A branch to such an address faults before it is taken. */
static bool is_non_canonical(u64 address)
{
    return (u64)((i64)(address << 16) >> 16) != address;
}

struct error *visit_hear(struct visit *visit)
{
    const struct context *context = visit->context;
    visit->target = context->target;
    visit->cycles += context->left_at - context->entered_at;
    return is_non_canonical(visit->target) ? NULL : seal_log(visit); /* visit_end() undoes that */
}

static bool came_indirectly(const struct visit *visit)
{
    const struct translation *translation = &visit->cache->translation;
    u32 last = visit->start > visit->granted ? visit->context->log[visit->start - 1] : 0;
    return last && last < translation->edges.count && !translation->edges.items[last].link;
}

/* Questions */

static void send(struct visit *visit, u32 routine)
{
    __atomic_store_n(&visit->context->answer, address_of(visit, routine), __ATOMIC_RELEASE);
}

void visit_dismiss(struct visit *visit)
{
    visit->is_dismissed = true;
    visit->context->is_asking = 0;
    send(visit, visit->cache->translation.routines.stop);
}

struct error *visit_answer(struct visit *visit, const struct visit_terms *terms)
{
    struct cache_request request = {visit->tracee, visit->target,
                                    .is_indirect = came_indirectly(visit), .is_suspect = true,
                                    .ahead = terms->ahead};
    enum obstacle obstacle = OBSTACLE_INSTRUCTION;
    u32 place = 0;
    struct error *error = NULL;
    if (!is_non_canonical(request.address))
        error = cache_find(visit->cache, &request, &place, &obstacle);
    if (error || obstacle) {
        visit_dismiss(visit);
        return error;
    }
    grant(visit, terms, place);
    send(visit, visit->cache->translation.routines.resume);
    return NULL;
}

struct error *visit_continue(struct visit *visit)
{
    bool waits = visit->tracee->is_stopped && !visit->is_dismissed;
    return waits ? tracee_resume(visit->tracee, RESUME_SKIP_SYSCALL, 0) : NULL;
}

/* Leaving */

static void restore_borrowed(const struct context *context, const struct site *site,
                             struct registers *registers)
{
    if (site->saved & SAVED_RAX)
        registers->rax = context->rax;
    if (site->saved & SAVED_RCX)
        registers->rcx = context->rcx;
    if (site->saved & SAVED_RDX_R11) {
        registers->rdx = context->rdx;
        registers->r11 = context->r11;
    }
    if (site->saved & SAVED_SPARE)
        *registers_at(registers, site->spare) = context->spare;
}

static struct path_part part_before(const struct translation *translation,
                                    const struct fragment *fragment, size_t offset)
{
    const struct edge *edges = &translation->edges.items[fragment->first_edge];
    struct path_part part = {.size = (u32)offset, .version = edges->version};
    for (size_t end = 1; end <= offset; end++)
        part.instructions += fragment->instruction_ends[end / 64] >> end % 64 & 1;
    for (size_t i = 0; i < fragment->edge_count; i++)
        part.not_taken += edges[i].kind == BRANCH_CONDITIONAL && edges[i].end <= offset;
    return part;
}

/* Returns the original address that the thread is at, and completes the path up to there. */
static u64 locate(const struct visit *visit, const struct site *site,
                  const struct registers *registers, u32_vec *storage, struct path *path)
{
    const struct translation *translation = &visit->cache->translation;
    if (site->kind == SITE_TARGET_IN_RCX || site->kind == SITE_TARGET_SAVED)
        return path->after =
                   site->kind == SITE_TARGET_SAVED ? visit->context->target : registers->rcx;
    if (site->kind == SITE_UNLOGGED || site->kind == SITE_LOGGED) {
        const struct edge *edge = &translation->edges.items[site->subject];
        if (site->kind == SITE_UNLOGGED && path->numbers)
            storage->items[path->count++] = site->subject;
        return path->after = edge->link ? edge->to : registers->rax;
    }
    const struct fragment *fragment = &translation->fragments.items[site->subject];
    size_t offset = site->offset;
    if (site->kind == SITE_COPY)
        offset += registers->rip - address_of(visit, site->place);
    path->after = fragment->start;
    path->part = part_before(translation, fragment, offset);
    return fragment->start + offset;
}

static void undo_last_branch(struct departure *departure)
{
    struct path *path = &departure->path;
    const struct edge *edge = &path->edges[path->numbers[--path->count]];
    if (edge->kind == BRANCH_RETURN)
        departure->registers.rsp -= 8U + edge->popped;
    if (edge->kind == BRANCH_CALL || edge->kind == BRANCH_INDIRECT_CALL)
        departure->registers.rsp += 8;
    departure->registers.rip = edge->start + edge->end - edge->length;
    departure->must_step = true;
    path->after = edge->start;
    path->part = (struct path_part){(u32)(edge->end - edge->length), edge->instructions - 1U,
                                    edge->conditionals, edge->version};
}

static struct error *correct_signal(const struct visit *visit, const struct site *site,
                                    u64 cache_address, struct departure *departure)
{
    siginfo_t info;
    int signal = visit->tracee->stop.signal;
    bool is_access = signal == SIGSEGV || signal == SIGBUS;
    if (!signal_is_fault(signal) && signal != SIGTRAP)
        return NULL;
    TRY(tracee_get_siginfo(visit->tracee, &info));
    if (info.si_code <= 0) /* sent by a process */
        return NULL;
    if (is_access && site->kind == SITE_ENTRY) { /* the original has gone */
        code_view_forget(visit->cache->view, departure->registers.rip, FORM_MAX_LENGTH);
        visit->tracee->stop.signal = 0;
        departure->must_step = true;
        return NULL;
    }
    if (signal == SIGTRAP && info.si_code == TRAP_TRACE &&
        (departure->registers.eflags & TRAP_FLAG)) { /* after no instruction of the program's */
        visit->tracee->stop.signal = 0;
        departure->must_step = true;
        return NULL;
    }
    if ((u64)info.si_addr != cache_address)
        return NULL;
    info.si_addr = (void *)departure->registers.rip;
    return tracee_set_siginfo(visit->tracee, &info);
}

static struct error *depart(struct visit *visit, u32_vec *storage, struct departure *departure)
{
    const struct translation *translation = &visit->cache->translation;
    struct registers *registers = &departure->registers;
    TRY(tracee_get_registers(visit->tracee, registers));
    u64 cache_address = registers->rip, place = cache_address - translation->code.address;
    if (place >= assembler_place(&translation->code))
        return error_new("thread %d left the code cache unexpectedly, for %#" PRIx64,
                         visit->tracee->tid, cache_address);
    const struct site *site = vec_floor(&translation->sites, place, place);
    /* A damaged log must not keep the thread from getting its registers back. */
    struct error *error = seal_log(visit);
    if (!error)
        error = visit_take_path(visit, storage, &departure->path);
    registers->rip = locate(visit, site, registers, storage, &departure->path);
    restore_borrowed(visit->context, site, registers);
    registers->gs_base = visit->gs_base;
    registers->orig_rax = NO_SYSTEM_CALL;
    departure->is_mid_instruction = site->kind == SITE_BEFORE && (site->saved & SAVED_RAX);
    if (!error && is_non_canonical(registers->rip) && departure->path.count)
        undo_last_branch(departure);
    error = error_first(error, tracee_set_registers(visit->tracee, registers));
    if (error || visit->tracee->stop.kind != STOP_SIGNAL)
        return error;
    return correct_signal(visit, site, cache_address, departure);
}

struct error *visit_end(struct visit *visit, u32_vec *storage, struct departure *departure)
{
    *departure = (struct departure){0};
    struct error *error = depart(visit, storage, departure);
    visit_abandon(visit);
    return error;
}

struct error *visit_take_stop(struct visit *visit, const struct visit_host *host,
                              struct departure *departure)
{
    if (visit->tracee->stop.kind == STOP_SYSCALL && !host->wants_end) {
        if (!visit->is_dismissed)
            pacing_note_setback(host->pacing);
        if (visit_is_asking(visit))
            TRY(host->answer(host->context));
        TRY(visit_continue(visit));
    }
    return visit->tracee->is_stopped ? visit_end(visit, host->storage, departure) : NULL;
}

void visit_abandon(struct visit *visit)
{
    if (visit->context)
        cache_return_context(visit->cache, visit->context_index);
    visit->context = NULL;
}
