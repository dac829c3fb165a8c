#include "kernel/confinement.h"

#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <unistd.h>

#include "base/cursor.h"
#include "kernel/thread_status.h"

enum { OPTION_DISPATCH = 59, REQUEST_FILTER = 0x420c, REQUEST_DISPATCH = 0x4211 };

/* Running a filter, which the kernel has checked: it only jumps forwards, and stays in bounds. */

struct filter_machine {
    const struct seccomp_data *data;
    u32 a, x, memory[BPF_MEMWORDS];
};

static u32 calculate(unsigned operation, u32 a, u32 b)
{
    switch (operation) {
    case BPF_ADD:
        return a + b;
    case BPF_SUB:
        return a - b;
    case BPF_MUL:
        return a * b;
    case BPF_DIV:
        return b ? a / b : 0;
    case BPF_OR:
        return a | b;
    case BPF_AND:
        return a & b;
    case BPF_XOR:
        return a ^ b;
    case BPF_LSH:
        return a << b % 32;
    case BPF_RSH:
        return a >> b % 32;
    default:
        return -a;
    }
}

static bool holds(unsigned condition, u32 a, u32 b)
{
    if (condition == BPF_JSET)
        return a & b;
    return (condition != BPF_JEQ && a > b) || (condition != BPF_JGT && a == b);
}

static u32 load(const struct filter_machine *machine, struct sock_filter instruction)
{
    u32 k = instruction.k;
    switch (BPF_MODE(instruction.code)) {
    case BPF_ABS:
        return k <= sizeof *machine->data - 4 ? load_u32((const u8 *)machine->data + k) : 0;
    case BPF_MEM:
        return machine->memory[k % BPF_MEMWORDS];
    case BPF_LEN:
        return sizeof *machine->data;
    default:
        return k;
    }
}

static u32 run(const struct sock_filter *filter, size_t count, const struct seccomp_data *data)
{
    struct filter_machine m = {.data = data};
    for (size_t i = 0; i < count; i++) {
        struct sock_filter at = filter[i];
        u32 operand = BPF_SRC(at.code) == BPF_X ? m.x : at.k;
        switch (BPF_CLASS(at.code)) {
        case BPF_LD:
            m.a = load(&m, at);
            break;
        case BPF_LDX:
            m.x = load(&m, at);
            break;
        case BPF_ST:
        case BPF_STX:
            m.memory[at.k % BPF_MEMWORDS] = BPF_CLASS(at.code) == BPF_ST ? m.a : m.x;
            break;
        case BPF_ALU:
            if (BPF_OP(at.code) == BPF_DIV && !operand)
                return SECCOMP_RET_KILL_THREAD;
            m.a = calculate(BPF_OP(at.code), m.a, operand);
            break;
        case BPF_JMP:
            if (BPF_OP(at.code) == BPF_JA)
                i += at.k;
            else
                i += holds(BPF_OP(at.code), m.a, operand) ? at.jt : at.jf;
            break;
        case BPF_RET:
            return BPF_RVAL(at.code) == BPF_A ? m.a : at.k;
        default:
            m.a = m.x = BPF_MISCOP(at.code) == BPF_TAX ? m.a : m.x;
        }
    }
    return SECCOMP_RET_KILL_THREAD;
}

static size_t count_verdicts(const struct confinement *confinement, const struct system_call *call,
                             u32 mask, u32 wanted)
{
    struct seccomp_data data = {.nr = (int)call->number, .arch = CALL_ARCHITECTURE};
    memcpy(data.args, call->arguments, sizeof data.args);
    size_t count = 0;
    u32 start = 0;
    vec_for_each (end, &confinement->ends) {
        u32 verdict = run(confinement->instructions.items + start, *end - start, &data);
        count += (verdict & mask) == wanted;
        start = *end;
    }
    return count;
}

bool confinement_allows(const struct confinement *confinement, const struct system_call *call)
{
    if (confinement_minds_places(confinement))
        return false;
    if (confinement->is_strict)
        return call->number == CALL_READ || call->number == CALL_WRITE;
    return count_verdicts(confinement, call, SECCOMP_RET_ACTION_FULL, SECCOMP_RET_ALLOW) ==
           confinement->ends.count;
}

bool confinement_feigns_restart(const struct confinement *confinement,
                                const struct system_call *call)
{
    return system_call_will_restart(call) && !confinement_minds_places(confinement) &&
           count_verdicts(confinement, call, UINT32_MAX, SECCOMP_RET_ERRNO | (u32)-call->result);
}

/* Learning of filters */

/* The filter lies in the spare capacity of `instructions`. */
static struct error *keep_filter(struct confinement *confinement, size_t count)
{
    const struct sock_filter *filter =
        confinement->instructions.items + confinement->instructions.count;
    u32 start = 0;
    vec_for_each (end, &confinement->ends) { /* each thread may have the same */
        if (*end - start == count &&
            memcmp(confinement->instructions.items + start, filter, count * sizeof *filter) == 0)
            return NULL;
        start = *end;
    }
    for (size_t i = 0; i < count; i++)
        confinement->minds_places |=
            filter[i].code == (BPF_LD | BPF_W | BPF_ABS) &&
            filter[i].k - offsetof(struct seccomp_data, instruction_pointer) < 8;
    confinement->instructions.count += count;
    return vec_push(&confinement->ends, (u32)confinement->instructions.count);
}

static struct error *read_filters(struct confinement *confinement, const struct tracee *tracee)
{
    for (long index = 0;; index++) {
        TRY(vec_reserve(&confinement->instructions, BPF_MAXINSNS));
        long count = ptrace((int)REQUEST_FILTER, tracee->tid, index,
                            confinement->instructions.items + confinement->instructions.count);
        if (count < 0) {
            confinement->is_unknown |= errno != ENOENT;
            return NULL;
        }
        TRY(keep_filter(confinement, (size_t)count));
    }
}

bool confinement_thread_dispatches(const struct tracee *tracee)
{
    u64 dispatch[4] = {0}; /* its mode comes first */
    ptrace((int)REQUEST_DISPATCH, tracee->tid, sizeof dispatch, dispatch);
    return dispatch[0] != 0;
}

struct error *confinement_read(struct confinement *confinement, const struct tracee *tracee)
{
    confinement->dispatches |= confinement_thread_dispatches(tracee);
    struct thread_status theirs, ours;
    TRY(thread_status_read(tracee->tid, &theirs));
    confinement->is_strict |= theirs.seccomp_mode == SECCOMP_MODE_STRICT;
    if (theirs.seccomp_mode != SECCOMP_MODE_FILTER)
        return NULL;
    TRY(thread_status_read(gettid(), &ours));
    bool is_ours =
        ours.seccomp_mode == SECCOMP_MODE_FILTER && theirs.seccomp_filters <= ours.seccomp_filters;
    return is_ours ? NULL : read_filters(confinement, tracee);
}

/* As prctl numbers it, or SECCOMP_MODE_DISABLED. */
static u64 seccomp_mode_of(const struct system_call *call)
{
    u32 first = (u32)call->arguments[0];
    if (call->number == CALL_SECCOMP && first <= SECCOMP_SET_MODE_FILTER)
        return first == SECCOMP_SET_MODE_FILTER ? SECCOMP_MODE_FILTER : SECCOMP_MODE_STRICT;
    return call->number == CALL_PRCTL && first == PR_SET_SECCOMP ? call->arguments[1]
                                                                 : SECCOMP_MODE_DISABLED;
}

static bool starts_dispatch(const struct system_call *call)
{
    return call->number == CALL_PRCTL && (u32)call->arguments[0] == OPTION_DISPATCH &&
           call->arguments[1];
}

bool confinement_is_changed_by(const struct system_call *call)
{
    return seccomp_mode_of(call) || starts_dispatch(call);
}

struct error *confinement_note_call(struct confinement *confinement, const struct tracee *tracee,
                                    const struct system_call *call)
{
    u64 mode = seccomp_mode_of(call);
    if (system_call_failed(call))
        return NULL;
    confinement->dispatches |= starts_dispatch(call);
    confinement->is_strict |= mode == SECCOMP_MODE_STRICT;
    if (mode != SECCOMP_MODE_FILTER)
        return NULL;
    bool was_unknown = confinement->is_unknown;
    confinement->is_unknown = true;
    TRY(vec_reserve(&confinement->instructions, BPF_MAXINSNS));
    struct sock_fprog program;
    if (tracee_read(tracee, call->arguments[2], &program, sizeof program) != sizeof program)
        return NULL;
    size_t count = MIN(program.len, BPF_MAXINSNS), size = count * sizeof *program.filter;
    if (tracee_read(tracee, (uintptr_t)program.filter,
                    confinement->instructions.items + confinement->instructions.count,
                    size) != size)
        return NULL;
    TRY(keep_filter(confinement, count));
    confinement->is_unknown = was_unknown;
    return NULL;
}

struct error *confinement_inherit(struct confinement *confinement, const struct confinement *from)
{
    *confinement = (struct confinement){.is_unknown = true};
    TRY(vec_append(&confinement->instructions, from->instructions.items, from->instructions.count));
    TRY(vec_append(&confinement->ends, from->ends.items, from->ends.count));
    confinement->is_unknown = from->is_unknown;
    confinement->minds_places = from->minds_places;
    return NULL;
}

void confinement_free(struct confinement *confinement)
{
    vec_free(&confinement->instructions);
    vec_free(&confinement->ends);
    *confinement = (struct confinement){0};
}
