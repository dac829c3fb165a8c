/* A thread can be stopped at any instruction of the cache, and has the program's own state there.
 */
#include "engine/cache/visit.h"

#include <sys/eventfd.h>
#include <unistd.h>

#include "specimen.h"
#include "support/check.h"

enum { CACHE_SIZE = 1 << 20, ARITHMETIC_FLAGS = 0x8d5 };

/* Those with a clock need a recorder or a player to wind it. */
static const enum cache_use uses[] = {CACHE_FOR_BURSTS, CACHE_FOR_LOGS, CACHE_FOR_COUNTS,
                                      CACHE_FOR_TARGETS};

struct trial {
    struct confinement unconfined;
    int doorbell;
    struct tracee tracee;
    struct code_view view;
    struct cache *cache;
    struct visit visit;
    u32_vec storage;
    size_t done;    /* the program's instructions */
    u64 idle_turns; /* in a row: the check of a long fragment can outlast a turn */
    u64 seed;
    struct map targets; /* by the branch and its target */
};

static void count(struct trial *trial, const struct path *path)
{
    for (size_t i = 0; i < path->count; i++)
        trial->done += path->edges[path->numbers[i]].instructions;
    trial->done += path->part.instructions;
}

static struct error *count_edge(void *trial, const struct edge *edge, u64 times)
{
    ((struct trial *)trial)->done += edge->instructions * times;
    return NULL;
}

static struct error *count_target(void *trial, const struct edge *edge, u64 address, u64 times)
{
    return map_add(&((struct trial *)trial)->targets, edge->start + edge->end - edge->length,
                   address, times);
}

static void check_targets(struct trial *trial, const struct oracle *oracle)
{
    for (const struct registers *at = oracle->states.items; at < vec_last(&oracle->states); at++) {
        struct instruction_form form;
        assert_true(
            instruction_form_decode((struct bytes){(u8 *)at->rip, FORM_MAX_LENGTH}, 0, &form));
        if (form.branch == BRANCH_INDIRECT_JUMP || form.branch == BRANCH_INDIRECT_CALL)
            assert_ok(map_add(&trial->targets, at->rip, at[1].rip, UINT64_MAX));
    }
    assert_true(trial->targets.entries.count > 0);
    vec_for_each (entry, &trial->targets.entries)
        assert_int_equal(entry->value, 0);
    map_free(&trial->targets);
}

static void open_cache(struct trial *trial, const struct specimen *specimen, enum cache_use use)
{
    specimen_start_stopped(specimen, &trial->tracee);
    trial->doorbell = eventfd(0, EFD_CLOEXEC);
    struct cache_options options = {use, CACHE_SIZE, .confinement = &trial->unconfined,
                                    .doorbell_fd = trial->doorbell};
    assert_ok(cache_create(&options, &trial->view, &trial->tracee, &trial->cache));
}

static void end_trial(struct trial *trial)
{
    specimen_kill(trial->tracee.pid);
    cache_close(trial->cache);
    close(trial->doorbell);
    code_view_free(&trial->view);
    vec_free(&trial->storage);
}

static void step(struct trial *trial)
{
    assert_ok(tracee_resume(&trial->tracee, RESUME_STEP, 0));
    assert_ok(tracee_wait(&trial->tracee, true));
    assert_int_equal(trial->tracee.stop.signal, SIGTRAP);
}

static bool is_at(const struct trial *trial, const char *code)
{
    struct registers registers;
    char present[2] = "";
    assert_ok(tracee_get_registers(&trial->tracee, &registers));
    tracee_read(&trial->tracee, registers.rip, present, sizeof present);
    return memcmp(present, code, strlen(code)) == 0;
}

static void step_in_cache(struct trial *trial, const struct visit_terms *terms)
{
    for (u64 left = random_below(&trial->seed, 60 + trial->idle_turns);
         left || is_at(trial, "\xf3"); left -= left > 0) {
        bool is_call = is_at(trial, "\x0f\x05");
        step(trial);
        if (is_call) { /* which has saved the trap flag */
            struct registers registers;
            assert_ok(tracee_get_registers(&trial->tracee, &registers));
            registers.r11 &= ~(u64)TRAP_FLAG;
            assert_ok(tracee_set_registers(&trial->tracee, &registers));
        }
        if (!visit_is_asking(&trial->visit))
            continue;
        struct path path;
        assert_ok(visit_hear(&trial->visit));
        assert_ok(visit_take_path(&trial->visit, &trial->storage, &path));
        count(trial, &path);
        assert_ok(visit_answer(&trial->visit, terms));
        if (trial->visit.is_dismissed)
            return;
    }
}

static void take_turn(struct trial *trial, const struct oracle *oracle, struct registers *registers)
{
    struct visit_terms terms = {1 + (u32)random_below(&trial->seed, 4), 100, 3};
    enum obstacle obstacle;
    assert_ok(tracee_interrupt(&trial->tracee));
    assert_ok(
        visit_begin(&trial->visit, trial->cache, &trial->tracee, registers, &terms, &obstacle));
    if (obstacle) { /* getppid, whose effect the oracle knows */
        assert_int_equal(obstacle, OBSTACLE_SYSCALL);
        *registers = oracle->states.items[++trial->done];
        return;
    }
    assert_ok(tracee_wait(&trial->tracee, true));
    step_in_cache(trial, &terms);
    struct departure departure;
    assert_ok(visit_end(&trial->visit, &trial->storage, &departure));
    count(trial, &departure.path);
    assert_ok(
        visit_take_counts(&trial->visit, &(struct count_taker){trial, count_edge, count_target}));
    *registers = departure.registers;
    assert_in_range(trial->done, 0, oracle->states.count - 1);
    struct instruction_form next;
    assert_true(
        instruction_form_decode((struct bytes){(u8 *)registers->rip, FORM_MAX_LENGTH}, 0, &next));
    if (next.overwrites_flags && trial->cache->options.use != CACHE_FOR_BURSTS)
        registers->eflags ^=
            (registers->eflags ^ oracle->states.items[trial->done].eflags) & ARITHMETIC_FLAGS;
    assert_same_registers(registers, &oracle->states.items[trial->done]);
}

static void check(struct bytes code, enum placement placement, enum cache_use use, u64 seed)
{
    struct specimen specimen = specimen_load(code, placement);
    struct oracle oracle = {0};
    oracle_run(&specimen, &oracle);
    struct trial trial = {.seed = seed};
    open_cache(&trial, &specimen, use);
    struct registers registers = oracle.states.items[0];
    while (trial.done + 1 < oracle.states.count) {
        size_t before = trial.done;
        take_turn(&trial, &oracle, &registers);
        trial.idle_turns = trial.done == before ? trial.idle_turns + 1 : 0;
        assert_in_range(trial.idle_turns, 0, 1000);
        if (cache_room(trial.cache) < CACHE_SIZE - 100000) {
            visit_close(&trial.visit);
            assert_ok(cache_flush(trial.cache));
        }
    }
    assert_int_equal(specimen_hash_data(&specimen, trial.tracee.pid), oracle.data_hash);
    if (use == CACHE_FOR_TARGETS)
        check_targets(&trial, &oracle);
    end_trial(&trial);
    vec_free(&oracle.states);
    specimen_unload(&specimen);
}

TEST(every_stop_shows_the_original_state)
{
    specimen_use_one_processor();
    AUTO_VEC u8_vec code = {0};
    for (u64 seed = 0; seed < COUNT_OF(uses) * PLACE_COUNT; seed++) {
        enum cache_use use = uses[seed / PLACE_COUNT];
        specimen_generate(seed + 1000, &code);
        check((struct bytes){code.items, code.count}, seed % PLACE_COUNT, use, seed);
        check(specimen_corner_cases(), seed % PLACE_COUNT, use, seed);
    }
}

/* As when perfloom is killed: nobody answers, and its system calls are really made. */
static void abandon(const struct specimen *specimen, const struct oracle *oracle, u64 seed)
{
    struct trial trial = {.seed = seed};
    open_cache(&trial, specimen, uses[seed / PLACE_COUNT]);
    struct visit_terms terms = {1 + (u32)random_below(&trial.seed, 8), (u32)seed % 5, 50};
    struct registers registers = oracle->states.items[0];
    enum obstacle obstacle;
    assert_ok(tracee_interrupt(&trial.tracee));
    assert_ok(visit_begin(&trial.visit, trial.cache, &trial.tracee, &registers, &terms, &obstacle));
    assert_ok(tracee_wait(&trial.tracee, true));
    cache_close(trial.cache);
    close(trial.doorbell);
    assert_ok(tracee_resume(&trial.tracee, RESUME_RUN, 0));
    assert_ok(tracee_wait(&trial.tracee, true));
    assert_ok(tracee_get_registers(&trial.tracee, &registers));
    registers.rip--; /* the int3 */
    assert_same_registers(&registers, vec_last(&oracle->states));
    assert_int_equal(specimen_hash_data(specimen, trial.tracee.pid), oracle->data_hash);
    specimen_kill(trial.tracee.pid);
    code_view_free(&trial.view);
}

TEST(an_abandoned_thread_finds_its_way_out)
{
    AUTO_VEC u8_vec code = {0};
    struct oracle oracle = {0};
    for (u64 seed = 0; seed < 12; seed++) {
        specimen_generate(seed + 4000, &code);
        struct specimen specimen =
            specimen_load((struct bytes){code.items, code.count}, seed % PLACE_COUNT);
        oracle_run(&specimen, &oracle);
        abandon(&specimen, &oracle, seed);
        specimen_unload(&specimen);
    }
    vec_free(&oracle.states);
}

/* A filter's SIGSYS comes as the thread enters, with the address of a call that it made before. */
static int signal_after_trapped_call(enum cache_use use, bool is_by_cache)
{
    struct specimen specimen = specimen_load(specimen_corner_cases(), PLACE_FAR);
    struct trial trial = {0};
    struct registers own, found;
    struct departure departure;
    enum obstacle obstacle;
    open_cache(&trial, &specimen, use);
    assert_ok(tracee_get_registers(&trial.tracee, &own));
    kill(trial.tracee.pid, SIGSYS);
    assert_ok(visit_begin(&trial.visit, trial.cache, &trial.tracee, &own,
                          &(struct visit_terms){.room = 1}, &obstacle));
    assert_ok(tracee_wait(&trial.tracee, true));
    assert_int_equal(trial.tracee.stop.signal, SIGSYS);
    assert_ok(tracee_get_registers(&trial.tracee, &found));
    siginfo_t info = {.si_signo = SIGSYS, .si_code = 1};
    info.si_call_addr = (void *)(is_by_cache ? found.rip : own.rip);
    assert_ok(tracee_set_siginfo(&trial.tracee, &info));
    assert_ok(visit_end(&trial.visit, &trial.storage, &departure));
    end_trial(&trial);
    specimen_unload(&specimen);
    return trial.tracee.stop.signal;
}

TEST(only_a_sigsys_for_a_call_of_the_cache_is_dropped)
{
    for (size_t i = 0; i < COUNT_OF(uses); i++) {
        assert_int_equal(signal_after_trapped_call(uses[i], false), SIGSYS);
        assert_int_equal(signal_after_trapped_call(uses[i], true), 0);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_stop_shows_the_original_state),
        cmocka_unit_test(an_abandoned_thread_finds_its_way_out),
        cmocka_unit_test(only_a_sigsys_for_a_call_of_the_cache_is_dropped),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
