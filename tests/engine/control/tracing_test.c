/* Whole traces and the debugger's controls, against single-stepping. libipt reads the packets. */
#include "engine/control/tracing.h"

#include <pthread.h>
#include <stdio.h>
#include <unistd.h>

#include "specimen.h"
#include "support/check.h"

#ifdef PERFLOOM_HAVE_LIBIPT
#include <intel-pt.h>
#endif

struct run {
    const struct specimen *specimen;
    struct tracing *tracing;
    struct traced_thread *thread;
    pid_t pid;
    u8_vec packets;
    u64 instructions;
    size_t chunks;
};

static struct error *on_chunk(void *context, const struct trace_chunk *chunk)
{
    struct run *run = context;
    assert_int_equal(chunk->first_instruction, run->instructions);
    run->instructions += chunk->instructions;
    run->chunks++;
    return vec_append(&run->packets, chunk->packets.data, chunk->packets.size);
}

static void begin(struct run *run, const struct specimen *specimen, enum trace_backend backend)
{
    *run = (struct run){.specimen = specimen, .pid = specimen_start(specimen)};
    struct tracing_options options = {.backend = backend,
                                      .sink = {.context = run, .chunk = on_chunk}};
    assert_ok(tracing_create(&options, &run->tracing));
    assert_ok(tracing_attach(run->tracing, run->pid));
    run->thread = tracing_thread_at(run->tracing, 0);
    specimen_release(run->thread->tracee, specimen);
}

static void end(struct run *run)
{
    kill(run->pid, SIGKILL);
    tracing_close(run->tracing);
    specimen_kill(run->pid);
    vec_free(&run->packets);
}

static struct tracing_event go(struct run *run, bool step, struct registers *registers)
{
    struct tracing_event event = {0};
    assert_ok(tracing_resume(run->tracing, run->thread, step, 0));
    while (event.kind == TRACING_NOTHING)
        assert_ok(tracing_wait(run->tracing, -1, -1, &event));
    assert_true(event.thread == run->thread && run->thread->is_held);
    assert_ok(tracee_get_registers(run->thread->tracee, registers));
    return event;
}

static void run_to(struct run *run, const struct registers *expected)
{
    struct registers registers;
    u8 seen;
    assert_ok(tracing_add_breakpoint(run->tracing, run->pid, expected->rip));
    assert_int_equal(go(run, false, &registers).kind, TRACING_BREAKPOINT);
    assert_same_registers(&registers, expected);
    assert_int_equal(tracing_read(run->tracing, run->pid, expected->rip, &seen, 1), 1);
    assert_int_equal(seen, *(u8 *)expected->rip);
    assert_ok(tracing_remove_breakpoint(run->tracing, run->pid, expected->rip));
}

#ifdef PERFLOOM_HAVE_LIBIPT
/* The child is a fork, so its code is ours. */
static int read_own_code(u8 *buffer, size_t size, const struct pt_asid *asid, u64 address,
                         void *context)
{
    (void)asid, (void)context;
    memcpy(buffer, (const void *)address, size);
    return (int)size;
}

static void check_packets(const struct run *run, const struct oracle *oracle)
{
    struct pt_config config = {.size = sizeof config,
                               .begin = run->packets.items,
                               .end = run->packets.items + run->packets.count};
    struct pt_insn_decoder *decoder = pt_insn_alloc_decoder(&config);
    pt_image_set_callback(pt_insn_get_image(decoder), read_own_code, NULL);
    int status = pt_insn_sync_forward(decoder);
    size_t index = 0;
    while (status >= 0) {
        struct pt_insn instruction;
        if (status & pts_event_pending) {
            status = pt_insn_event(decoder, &(struct pt_event){0}, sizeof(struct pt_event));
        } else if ((status = pt_insn_next(decoder, &instruction, sizeof instruction)) >= 0) {
            assert_in_range(index, 0, oracle->states.count - 2);
            assert_int_equal(instruction.ip, oracle->states.items[index++].rip);
        }
    }
    pt_insn_free_decoder(decoder);
    assert_int_equal(status, -pte_eos);
    assert_int_equal(index, oracle->states.count - 1);
}
#else
static void check_packets(const struct run *run, const struct oracle *oracle)
{
    assert_int_equal(run->instructions, oracle->states.count - 1);
}
#endif

static void check_trace(struct run *run, const struct oracle *oracle)
{
    assert_int_equal(specimen_hash_data(run->specimen, run->pid), oracle->data_hash);
    assert_ok(tracing_flush(run->tracing));
    if (run->thread->backend == TRACE_OFF)
        return;
    assert_int_equal(run->thread->counts.instructions, oracle->states.count - 1);
    assert_int_equal(run->instructions, oracle->states.count - 1);
    check_packets(run, oracle);
}

static void compare_back_ends(struct bytes code, enum placement placement)
{
    struct specimen specimen = specimen_load(code, placement);
    struct oracle oracle = {0};
    oracle_run(&specimen, &oracle);
    struct trace_counts counts[TRACE_STEP + 1];
    for (enum trace_backend backend = TRACE_TRANSLATE; backend <= TRACE_STEP; backend++) {
        struct run run;
        begin(&run, &specimen, backend);
        run_to(&run, vec_last(&oracle.states));
        check_trace(&run, &oracle);
        counts[backend] = run.thread->counts;
        end(&run);
    }
    assert_int_equal(counts[TRACE_TRANSLATE].stepped, 0);
    assert_int_equal(counts[TRACE_TRANSLATE].branches, counts[TRACE_STEP].branches);
    assert_int_equal(counts[TRACE_TRANSLATE].calls, counts[TRACE_STEP].calls);
    assert_int_equal(counts[TRACE_TRANSLATE].system_calls, counts[TRACE_STEP].system_calls);
    vec_free(&oracle.states);
    specimen_unload(&specimen);
}

TEST(both_back_ends_trace_what_ran)
{
    AUTO_VEC u8_vec code = {0};
    for (u64 seed = 0; seed < 32; seed++) {
        specimen_generate(seed + 2000, &code);
        compare_back_ends((struct bytes){code.items, code.count}, seed % PLACE_COUNT);
        if (seed < PLACE_COUNT)
            compare_back_ends(specimen_corner_cases(), seed);
    }
}

/* Steps, runs to breakpoints and reads the trace, at random, all the way to the end. */
static void wander(struct run *run, const struct oracle *oracle, u64 seed)
{
    const struct registers *states = oracle->states.items;
    for (size_t index = 0, last = oracle->states.count - 1; index < last;) {
        size_t goal = index + 1 + random_below(&seed, 40);
        u64 address = states[MIN(goal, last)].rip;
        if (address == states[index].rip || random_below(&seed, 2)) {
            struct registers registers;
            assert_ok(tracing_add_breakpoint(run->tracing, run->pid, states[index].rip));
            assert_int_equal(go(run, true, &registers).kind, TRACING_STEPPED);
            assert_ok(tracing_remove_breakpoint(run->tracing, run->pid, states[index].rip));
            assert_same_registers(&registers, &states[++index]);
        } else {
            while (states[++index].rip != address)
                continue;
            run_to(run, &states[index]);
        }
        if (!random_below(&seed, 4))
            assert_ok(tracing_flush(run->tracing));
    }
}

static void list_watch_hits(struct run *run, const struct oracle *oracle, u64_vec *hits)
{
    u64 data = (u64)run->specimen->base + SPECIMEN_DATA;
    u64 watched = (u64)run->specimen->base + SPECIMEN_WATCHED;
    assert_ok(tracing_add_watchpoint(run->tracing, run->pid, data + 512, 8, WATCH_ACCESS));
    assert_ok(tracing_add_watchpoint(run->tracing, run->pid, watched, 14, WATCH_WRITE));
    assert_fails_with(tracing_add_watchpoint(run->tracing, run->pid, data, 1, WATCH_WRITE),
                      "too few debug registers");
    assert_ok(tracing_add_breakpoint(run->tracing, run->pid, vec_last(&oracle->states)->rip));
    struct registers registers;
    for (struct tracing_event event;
         (event = go(run, false, &registers)).kind != TRACING_BREAKPOINT;) {
        assert_int_equal(event.kind, TRACING_WATCHPOINT);
        assert_true(event.address == data + 512 || event.address == watched);
        assert_ok(vec_push(hits, registers.rip));
        if (run->thread->backend != TRACE_OFF)
            assert_same_registers(&registers,
                                  &oracle->states.items[run->thread->counts.instructions]);
    }
}

static size_t check_debugging(const struct specimen *specimen, u64 seed)
{
    struct oracle oracle = {0};
    oracle_run(specimen, &oracle);
    AUTO_VEC u64_vec native_hits = {0};
    for (enum trace_backend backend = TRACE_OFF; backend <= TRACE_STEP; backend++) {
        struct run run;
        AUTO_VEC u64_vec hits = {0};
        begin(&run, specimen, backend);
        wander(&run, &oracle, seed);
        check_trace(&run, &oracle);
        end(&run);
        begin(&run, specimen, backend);
        list_watch_hits(&run, &oracle, backend == TRACE_OFF ? &native_hits : &hits);
        check_trace(&run, &oracle);
        end(&run);
        if (backend != TRACE_OFF)
            assert_int_equal(hits.count, native_hits.count);
        for (size_t i = 0; i < hits.count; i++)
            assert_int_equal(hits.items[i], native_hits.items[i]);
    }
    vec_free(&oracle.states);
    return native_hits.count;
}

TEST(a_debugger_sees_the_same_with_any_back_end)
{
    AUTO_VEC u8_vec code = {0};
    size_t hits = 0;
    for (u64 seed = 0; seed < 8; seed++) {
        specimen_generate(seed + 3000, &code);
        struct specimen specimen =
            specimen_load((struct bytes){code.items, code.count}, seed % PLACE_COUNT);
        hits += check_debugging(&specimen, seed);
        specimen_unload(&specimen);
    }
    assert_true(hits > 20);
}

/* A loop of calls that counts its rounds in rbx, long enough to fill many logs and chunks. */
TEST(a_thread_can_be_held_at_any_moment)
{
    static const u8 loop[] = {
        0xe8, 0x05, 0,    0, 0, /* call the ret */
        0x48, 0xff, 0xc3,       /* inc rbx */
        0xeb, 0xf6,             /* jmp to the call */
        0xc3,
    };
    struct specimen specimen = specimen_load((struct bytes){loop, sizeof loop}, PLACE_FAR);
    struct run run;
    struct registers first, now;
    begin(&run, &specimen, TRACE_TRANSLATE);
    go(&run, true, &first);
    for (int i = 0; i < 50 || run.chunks < 20; i++) {
        struct tracing_event event;
        assert_ok(tracing_resume_all(run.tracing));
        assert_ok(tracing_wait(run.tracing, i % 2, -1, &event));
        assert_int_equal(event.kind, TRACING_NOTHING);
        assert_ok(tracing_hold_all(run.tracing));
        assert_ok(tracee_get_registers(run.thread->tracee, &now));
        static const int done_before[sizeof loop] = {[10] = 1, [5] = 2, [8] = -1};
        assert_in_range(now.rip - first.rip, 0, sizeof loop - 1);
        assert_int_equal(run.thread->counts.instructions,
                         1 + 4 * (now.rbx - first.rbx) + done_before[now.rip - first.rip]);
    }
    assert_ok(tracing_detach(run.tracing));
    SCOPED(proc_maps_free) struct proc_maps maps = {0};
    assert_ok(proc_maps_read(run.pid, &maps));
    vec_for_each (mapping, &maps.mappings)
        assert_null(strstr(mapping->path, "perfloom-cache"));
    end(&run);
    specimen_unload(&specimen);
}

/* Formatting and parsing run more code than the cache holds, over and over. */
static void *format_numbers(void *unused)
{
    for (int i = 0; i < 10; i++) {
        char text[64];
        snprintf(text, sizeof text, "%f %e %d", i / 4.0, i * 1e20, i);
        if (strtod(text, NULL) != i / 4.0)
            _exit(1);
    }
    return unused;
}

static void format_in_threads(int go)
{
    pthread_t threads[3];
    if (read(go, &(char){0}, 1) != 0)
        _exit(2);
    for (size_t i = 0; i < COUNT_OF(threads); i++)
        pthread_create(&threads[i], NULL, format_numbers, NULL);
    for (size_t i = 0; i < COUNT_OF(threads); i++)
        pthread_join(threads[i], NULL);
    _exit(0);
}

TEST(threads_share_a_cache_that_keeps_filling_up)
{
    int go[2];
    assert_int_equal(pipe(go), 0);
    pid_t pid = fork();
    close(go[pid == 0]);
    if (pid == 0)
        format_in_threads(go[0]);
    OWNED(tracing) tracing = NULL;
    struct tracing_options options = {.backend = TRACE_TRANSLATE, .cache_size = 1};
    assert_ok(tracing_create(&options, &tracing));
    assert_ok(tracing_attach(tracing, pid));
    close(go[1]);
    assert_ok(tracing_resume_all(tracing));
    struct tracing_event event = {0};
    while (event.kind != TRACING_PROCESS_EXIT)
        assert_ok(tracing_wait(tracing, -1, -1, &event));
    assert_int_equal(event.status, 0);
    assert_int_equal(event.thread->counts.stepped, 0);
}

int main(void)
{
    specimen_use_one_processor();
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(both_back_ends_trace_what_ran),
        cmocka_unit_test(a_debugger_sees_the_same_with_any_back_end),
        cmocka_unit_test(a_thread_can_be_held_at_any_moment),
        cmocka_unit_test(threads_share_a_cache_that_keeps_filling_up),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
