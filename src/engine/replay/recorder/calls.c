#include "engine/replay/recorder/calls.h"

#include <fcntl.h>
#include <linux/sched.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "base/clock.h"
#include "engine/replay/calls/x86/numbers.h"
#include "engine/replay/recorded/last_words.h"
#include "engine/replay/recorded/layout.h"
#include "engine/replay/recorded/log.h"
#include "engine/replay/recorded/outsiders.h"
#include "engine/replay/recorded/searching.h"
#include "engine/replay/recorded/snapshot.h"
#include "engine/replay/recorded/spaces.h"
#include "engine/replay/recorded/storms.h"
#include "engine/replay/recorded/transfers.h"
#include "engine/replay/recorded/turns.h"
#include "engine/replay/recorder/diversion.h"
#include "engine/replay/recorder/mappings.h"
#include "engine/replay/recorder/mending.h"
#include "engine/replay/recorder/parting.h"
#include "engine/replay/recorder/streams.h"
#include "engine/replay/recorder/targets.h"
#include "kernel/descriptor.h"
#include "kernel/thread_status.h"

enum { LARGEST_LOGGED_EARLY = 64 << 10, LONGEST_MAPPING_NS = 100000000 };

/* Before */

static struct clone_args clone_arguments(const struct recorded_thread *thread,
                                         const struct system_call *call)
{
    const u64 *arguments = call->arguments;
    struct clone_args found = {0};
    if (call->number == SYS_clone3)
        process_files_read(recorded_files(thread->space), arguments[0], &found,
                           offsetof(struct clone_args, exit_signal));
    if (call->number == SYS_clone)
        found = (struct clone_args){.flags = (u32)arguments[0],
                                    .pidfd = arguments[2],
                                    .parent_tid = arguments[2],
                                    .child_tid = arguments[3]};
    if (call->number == SYS_vfork)
        found.flags = CLONE_VM | CLONE_VFORK;
    return found;
}

static struct error *answer(struct recorded_thread *thread, i64 result)
{
    machine_finish_call(&thread->registers, result);
    TRY(recorded_set_registers(thread));
    return log_registers(thread);
}

static struct error *refuse(struct recorded_thread *thread, const struct system_call *call,
                            const char *name)
{
    if (call->number != SYS_rseq) /* which each C library tries, and does without */
        log_note(thread->recorder, "%s%s cannot be recorded: the program was told ENOSYS",
                 call_row_by_number(call->number)->traits & TRAIT_REFUSED ? "" : "this use of ",
                 name);
    return answer(thread, -ENOSYS);
}

/* Only root could read it any longer. */
static struct error *feign_hiding(struct recorded_thread *thread)
{
    thread->space->seems_hidden = true;
    log_note(thread->recorder, "prctl(PR_SET_DUMPABLE, 0) takes effect only when the recording "
                               "ends, unless perfloom runs as root");
    return answer(thread, 0);
}

struct error *calls_log_sums(struct recorded_thread *thread)
{
    outsiders_check_files(thread->recorder, thread->space);
    vec_for_each (other, &thread->recorder->threads) {
        const struct recorded_call *call = &(*other)->call;
        if ((*other)->space != thread->space || *other == thread)
            continue;
        if ((*other)->tracee->pid != thread->tracee->pid) /* the memory lives on */
            return NULL;
        if (((*other)->state != RECORDED_IN_CALL && (*other)->state != RECORDED_RETURNED) ||
            call->scratch.size)
            continue;
        vec_for_each (buffer, &call->buffers.all)
            if (buffer->fill == FILL_BY_RESULT || buffer->capacity > LARGEST_LOGGED_EARLY)
                return NULL;
        if (!call->row.name)
            return NULL;
        TRY(calls_log_so_far(*other));
    }
    return snapshot_sums(thread);
}

static struct error *prepare(struct recorded_thread *thread, const struct system_call *call)
{
    struct recorded_call *own = &thread->call;
    bool is_ready = true;
    proc_maps_free(&own->before);
    own->target = (struct data_target){0};
    if (own->is_foreign) {
        struct system_call native = machine_foreign_write(&thread->registers);
        TRY(targets_prepare(thread, &native, &is_ready));
    } else {
        TRY(parting_prepare(thread, call, &is_ready));
        if (thread->space->is_abandoned)
            return NULL;
        TRY(mappings_prepare(thread, call, &is_ready));
        if (thread->refusal)
            return NULL;
        TRY(targets_prepare(thread, call, &is_ready));
    }
    if (!is_ready)
        return turn_park(thread);
    /* The kernel's watch misses pages that are thrown away. */
    if (!own->is_foreign && !call_row_of(call).name && call->number != SYS_process_madvise &&
        call->number != SYS_restart_syscall && !registers_will_restart(&thread->registers))
        TRY(searching_prepare(thread));
    if (thread->tracee->stop.kind == STOP_GROUP) /* which has come during an errand */
        return NULL;
    TRY(storm_hold_off(thread));
    thread->state = RECORDED_ENTERING;
    return tracee_resume(thread->tracee, RESUME_TO_SYSCALL, 0);
}

struct error *calls_begin(struct recorded_thread *thread)
{
    struct system_call call = registers_next_call(&thread->registers);
    bool comes_from_cache = thread->has_run;
    TRY(log_registers(thread));
    thread->ticks_left -= MIN(thread->ticks_left, TICKS_OF_A_STOP);
    thread->call.is_foreign = thread->met.form.kind == FORM_INT_80;
    const struct recorder_options *options = &thread->recorder->options;
    if (options->gate && (thread->call.is_foreign || !call_is_inward(call.number)))
        options->gate(options->context);
    if (thread->call.is_foreign)
        return prepare(thread, &call);
    struct call_row row = call_row_of(&call);
    if ((row.traits & TRAIT_REFUSED) ||
        (call.number == SYS_clone3 && (clone_arguments(thread, &call).flags & CLONE_UNTRACED)))
        return refuse(thread, &call, row.name);
    if (call.number == SYS_restart_syscall && comes_from_cache) /* whose own wait would go on */
        return answer(thread, -EINTR);
    u32 option = call.number == SYS_prctl ? (u32)call.arguments[0] : 0;
    if (option == PR_SET_DUMPABLE && !call.arguments[1] && geteuid())
        return feign_hiding(thread);
    if (option == PR_GET_DUMPABLE && thread->space->seems_hidden)
        return answer(thread, 0);
    if (call.number == SYS_exit_group || (call.number == SYS_exit && thread->space->threads == 1))
        TRY(calls_log_sums(thread));
    return prepare(thread, &call);
}

struct error *calls_resume(struct recorded_thread *thread)
{
    if (thread->space->shuns_scratch)
        TRY(mending_settle(thread));
    struct system_call call = registers_call(&thread->registers);
    TRY(log_registers(thread));
    return prepare(thread, &call);
}

/* The entry */

/* Such a read fills whole blocks, however little it returns. */
static bool reads_directly(const struct recorded_thread *thread, const struct system_call *call)
{
    struct open_file file;
    return thread->recorder->has_direct_files && (thread->call.row.traits & TRAIT_READS) &&
           descriptor_read(thread->tracee, call->arguments[0], &file) && file.is_direct;
}

static struct error *plan(struct recorded_thread *thread, const struct system_call *call)
{
    struct recorded_call *own = &thread->call;
    diversion_end(thread);
    own->made = own->given = *call;
    own->is_filtered = !confinement_allows(&thread->space->confinement, call);
    own->row = own->is_foreign ? (struct call_row){0} : call_row_of(call);
    own->handovers = thread->space->turn->handovers;
    TRY(call_buffers_find(&own->buffers, call, &own->row, recorded_files(thread->space)));
    if (reads_directly(thread, call))
        vec_for_each (buffer, &own->buffers.all)
            buffer->fill = buffer->fill == FILL_BY_RESULT ? FILL_ANY : buffer->fill;
    struct clone_args cloning =
        own->is_foreign ? (struct clone_args){0} : clone_arguments(thread, call);
    own->clone_flags = cloning.flags;
    own->child_word = cloning.child_tid;
    if (cloning.flags & CLONE_PIDFD)
        TRY(call_buffers_add(&own->buffers, cloning.pidfd, sizeof(int)));
    if (cloning.flags & CLONE_PARENT_SETTID)
        TRY(call_buffers_add(&own->buffers, cloning.parent_tid, sizeof(int)));
    return NULL;
}

static struct error *begin_search(struct recorded_thread *thread)
{
    struct recorded_call *own = &thread->call;
    bool audits = thread->recorder->options.audits && !(own->row.traits & TRAIT_MAPS);
    if (own->row.name && !audits) {
        page_search_end(&own->search);
        return NULL;
    }
    TRY(proc_maps_read(thread->tracee->tid, &own->before));
    return searching_begin(thread, own->row.name != NULL);
}

static void adjust(struct recorded_thread *thread)
{
    struct recorded_call *own = &thread->call;
    if (own->is_foreign)
        return;
    mappings_adjust(thread, &own->given);
    streams_adjust(thread, &own->given);
    if (own->given.number == SYS_clone)
        own->given.arguments[0] &= ~(u64)CLONE_UNTRACED;
}

struct error *calls_enter(struct recorded_thread *thread)
{
    struct recorded_call *own = &thread->call;
    struct registers registers;
    TRY(tracee_get_registers(thread->tracee, &registers));
    struct system_call call = registers_call(&registers);
    bool goes_on = call.number == SYS_restart_syscall && own->made.result == -RESTART_BLOCK &&
                   !own->is_foreign;
    if (goes_on) {
        own->handovers = thread->space->turn->handovers;
        own->given = call;
    } else {
        TRY(plan(thread, &call));
    }
    if (!own->is_again && !own->has_rest)
        own->started_at = clock_now();
    own->is_again = thread->storm.is_held_off = false;
    const struct data_target *target = &own->target;
    bool sleeps = (own->row.traits & TRAIT_SLEEPS) && !target->stream && !target->object &&
                  !target->memory_of;
    own->is_on_trial = sleeps && !goes_on && !diversion_begin(thread);
    adjust(thread);
    TRY(begin_search(thread));
    if (call.number == SYS_execve || call.number == SYS_execveat)
        TRY(last_words_find(thread, &own->last_words));
    if (own->scratch.size)
        diversion_lead(thread, &registers);
    if (own->scratch.size || memcmp(&own->given, &call, sizeof call) != 0) {
        registers_set_call(&registers, &own->given);
        TRY(tracee_set_registers(thread->tracee, &registers));
    }
    TRY(tracee_get_xstate(thread->tracee, &thread->vectors));
    thread->state = RECORDED_IN_CALL;
    thread->is_disturbed = thread->recorder->is_leaving;
    TRY(tracee_resume(thread->tracee, RESUME_TO_SYSCALL, 0));
    return sleeps && !own->is_on_trial ? turn_give_up(thread) : NULL;
}

/* After */

static struct error *log_buffers(struct recorded_thread *thread, i64 result)
{
    struct recorded_call *own = &thread->call;
    struct page_search *audit = own->search.has_copies ? &own->search : NULL;
    /* A call that meets a fault may have written up to there. */
    u64 left = result == -EFAULT ? UINT64_MAX : call_buffers_total(&own->buffers, result);
    vec_for_each (buffer, &own->buffers.all) {
        struct memory_range range = {buffer->address, call_buffer_written(buffer, &left)};
        if (range.size)
            TRY(log_memory(thread->recorder, thread->space, ITEM_MEMORY, range, audit));
    }
    return NULL;
}

struct error *calls_log_so_far(struct recorded_thread *thread)
{
    return thread->call.scratch.size ? NULL : log_buffers(thread, 0);
}

struct error *calls_let_sleep(struct recorded_thread *thread)
{
    struct recorded_call *own = &thread->call;
    struct tracee seen = *thread->tracee;
    /* A filter may be waiting for another thread's answer. */
    bool may_be_held =
        own->is_filtered && clock_now() - own->started_at > LONGEST_MAPPING_NS && !own->clone_flags;
    if (((own->row.traits & TRAIT_MAPS) && !may_be_held) || thread_is_running(seen.tid))
        return NULL;
    TRY(tracee_wait(&seen, false));
    if (seen.stop.kind != STOP_NONE) /* it has returned */
        return NULL;
    if (own->is_on_trial) {
        own->is_on_trial = false;
        own->has_slept = thread->is_disturbed = true;
        return tracee_unless_vanished(tracee_interrupt(thread->tracee));
    }
    TRY(calls_log_so_far(thread));
    return turn_give_up(thread);
}

static void note_direct_file(const struct recorded_thread *thread, const struct system_call *call)
{
    bool sets_flags = call->number == SYS_fcntl && (u32)call->arguments[1] == F_SETFL;
    if (!((sets_flags ? call->arguments[2] : transfer_open_flags(thread, call)) & O_DIRECT))
        return;
    thread->recorder->has_direct_files = true;
    vec_for_each (space, &thread->recorder->spaces)
        (*space)->rules = 0;
}

/* What the recorder itself has to know. */
static struct error *note_call(struct recorded_thread *thread, const struct system_call *call)
{
    struct recorded_space *space = thread->space;
    u32 first = (u32)call->arguments[0];
    if (call->number == SYS_rt_sigreturn)
        storm_note_return(thread);
    if (system_call_failed(call))
        return NULL;
    if (confinement_is_changed_by(call)) {
        TRY(confinement_note_call(&space->confinement, thread->tracee, call));
        if (space->cache)
            cache_review_calls(space->cache);
    }
    note_direct_file(thread, call);
    if (call->number == SYS_set_tid_address) {
        thread->exit_word = call->arguments[0];
        thread->has_unknown_exit_word = false;
    }
    if ((call->number == SYS_unshare && (first & CLONE_FILES)) ||
        (call->number == SYS_close_range && (call->arguments[2] & CLOSE_RANGE_UNSHARE))) {
        space->mixes_descriptors = true;
        space_forget_descriptors(space);
    }
    if (call->number == SYS_prctl && first == PR_SET_NAME)
        log_name(thread);
    if (call->number == SYS_prctl && first == PR_SET_DUMPABLE)
        space->seems_hidden = false;
    space->has_keys |= call->number == SYS_pkey_alloc;
    space->guards_time |= call->number == SYS_prctl && first == PR_SET_TSC;
    space->guards_identity |= call->number == SYS_arch_prctl && first == ARCH_CODE_SET_CPUID;
    if ((call->number == SYS_modify_ldt && first != 0 && first != 2) ||
        call->number == SYS_set_thread_area)
        log_note(thread->recorder, "%s made a segment, which a replay will lack",
                 call->number == SYS_modify_ldt ? "modify_ldt" : "set_thread_area");
    return NULL;
}

/* Then the call was not made, and its number stands for the result. */
static bool was_trapped(const struct recorded_thread *thread, const struct system_call *returned)
{
    struct thread_status status;
    return thread->call.is_filtered && (u32)returned->result == (u32)returned->number &&
           !error_discard(thread_status_read(thread->tracee->tid, &status)) &&
           (status.waiting_signals & signal_bit(SIGSYS));
}

static struct error *log_layout(struct recorded_thread *thread)
{
    struct recorded_call *own = &thread->call;
    bool has_changed = false;
    if (own->before.mappings.count && recorded_called_alone(thread))
        TRY(layout_log_changes(thread, &own->before, &has_changed));
    proc_maps_free(&own->before);
    return has_changed && own->search.has_copies
               ? error_new("the audit found that %s changed the mappings", own->row.name)
               : NULL;
}

static struct error *log_effects(struct recorded_thread *thread, const struct system_call *call)
{
    struct recorded_call *own = &thread->call;
    if (!own->is_foreign)
        TRY(mappings_log(thread, call));
    TRY(log_layout(thread));
    TRY(log_buffers(thread, call->result));
    if (own->search.has_copies && own->target.object)
        page_search_end(&own->search);
    if (own->is_foreign) {
        struct system_call native = machine_foreign_write(&thread->logged);
        native.result = call->result;
        TRY(targets_log(thread, &native));
    } else {
        TRY(targets_log(thread, call));
        TRY(note_call(thread, call));
    }
    return own->search.is_on ? searching_end(thread, thread->tracee->tid) : NULL;
}

struct error *calls_finish(struct recorded_thread *thread)
{
    struct recorded_call *own = &thread->call;
    struct system_call returned = registers_call(&thread->registers), *call = &own->made;
    bool is_trapped = was_trapped(thread, &returned);
    thread->state = RECORDED_READY;
    call->result = is_trapped ? -ENOSYS : returned.result;
    TRY(log_arrival(thread));
    if (own->scratch.size && !diversion_return(thread, call->result))
        call->result = returned.result = -EFAULT;
    if (own->scratch.size ||
        memcmp(own->given.arguments, call->arguments, sizeof call->arguments) != 0) {
        memcpy(returned.arguments, call->arguments, sizeof call->arguments);
        registers_set_call(&thread->registers, &returned);
        TRY(recorded_set_registers(thread));
    }
    if (call->result != -RESTART_BLOCK) /* or else the kernel remembers the addresses */
        diversion_end(thread);
    TRY(log_effects(thread, call));
    if (confinement_feigns_restart(&thread->space->confinement, call)) {
        registers_forget_call(&thread->registers);
        TRY(recorded_set_registers(thread));
    } else if (!is_trapped) {
        TRY(mending_mend(thread));
    }
    own->has_slept &= own->is_again || system_call_will_restart(call);
    thread->is_disturbed = false;
    TRY(log_registers(thread));
    bool changes_vectors =
        !own->row.name || call->number == SYS_rt_sigreturn || call->number == SYS_pkey_alloc;
    return changes_vectors ? log_vectors(thread) : NULL;
}

struct error *calls_finish_unlogged(struct recorded_thread *thread, const struct system_call *call)
{
    struct recorded_call *own = &thread->call;
    TRY(log_arrival(thread));
    own->is_foreign = false;
    proc_maps_free(&own->before);
    own->target = (struct data_target){0};
    own->started_at = clock_now();
    TRY(plan(thread, call));
    machine_finish_call(&thread->registers, call->result);
    TRY(recorded_set_registers(thread));
    return calls_finish(thread);
}

struct error *calls_adopt(struct recorded_thread *thread)
{
    struct system_call call = registers_call(&thread->registers);
    if (call.number == NO_SYSTEM_CALL)
        return NULL;
    TRY(plan(thread, &call));
    thread->call.started_at = clock_now();
    thread->is_disturbed = true;
    return mending_mend(thread);
}
