/* Recordings that no recorder would make: a replay ends with an error, and touches nothing. */
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "engine/replay/journal/block.h"
#include "engine/replay/player/members.h"
#include "engine/replay/player/replayer.h"
#include "engine/replay/player/sandbox.h"
#include "engine/replay/process/x86/machine.h"
#include "record/trace/value_files.h"
#include "support/check.h"

enum { CODE = 0x10000, NAME = CODE + 64, FOREIGN_MKDIR = 39 };

#define TEXT(text) ((struct bytes){(const u8 *)(text), sizeof(text)})
#define ITEMS(...) ((const struct item[]){__VA_ARGS__, {0}})

struct forgery {
    struct value_files files;
    struct journal *journal;
};

/* One thread, which is about to make a folder if the code is a system call. */
static void begin(struct forgery *forgery, struct bytes code, u64 number)
{
    static const u8 vectors[MACHINE_LEAST_VECTORS];
    struct registers values, registers = {.rip = CODE, .cs = 0x33, .ss = 0x2b, .eflags = 0x202};
    registers.rax = number;
    registers.rdi = registers.rbx = NAME;
    struct item changes = {ITEM_REGISTERS, .bytes.data = (const u8 *)&values};
    changes.number =
        machine_compare(&(struct registers){0}, &registers, &values, &changes.bytes.size);
    *forgery = (struct forgery){.files.path = "perf.data"};
    assert_ok(value_files_open(&forgery->files));
    assert_ok(journal_create(value_files_store(&forgery->files), false, &forgery->journal));
    for (const struct item *item =
             ITEMS({ITEM_START, .start.version = JOURNAL_VERSION}, {ITEM_SPACE, .number = 1},
                   {ITEM_MAP, .range = {CODE, JOURNAL_PAGE, .value = PROT_READ | PROT_EXEC}},
                   {ITEM_CODE, .number = CODE, .bytes = code},
                   {ITEM_CODE, .number = NAME, .bytes = TEXT("made")},
                   {ITEM_THREAD, .thread = {1, 9, .tid = 9}}, changes,
                   {ITEM_VECTORS, .bytes = {vectors, sizeof vectors}});
         item->kind; item++)
        journal_add(forgery->journal, item);
}

static struct error *play(struct forgery *forgery)
{
    OWNED(perf_file) file = NULL;
    OWNED(replayer) replayer = NULL;
    assert_ok(journal_finish(forgery->journal));
    journal_close(forgery->journal);
    assert_ok(value_files_finish(&forgery->files, &(text_vec){0}, &(u64){0}));
    value_files_close(&forgery->files);
    assert_ok(perf_file_open("perf.data", NULL, &file));
    assert_ok(replayer_open(file, &(struct replayer_options){0}, &replayer));
    return replayer_run(replayer);
}

static struct error *play_code(struct bytes code, u64 number, const struct item *items)
{
    struct forgery forgery;
    begin(&forgery, code, number);
    for (; items->kind; items++)
        journal_add(forgery.journal, items);
    struct error *error = play(&forgery);
    assert_int_equal(access("made", F_OK), -1);
    return error;
}

static struct error *play_item(struct item item)
{
    return play_code(TEXT("\x90"), 0, ITEMS(item));
}

TEST(its_code_makes_no_system_call)
{
    const struct item run = {ITEM_ARRIVAL, .arrival = {1, 5, .address = CODE + 3}};
    const struct item step = {.kind = ITEM_STEP};
    assert_fails_with(play_code(TEXT("\x90\x0f\x05"), SYS_mkdir, ITEMS(run)), "did not then");
    assert_fails_with(play_code(TEXT("\x0f\x05"), SYS_mkdir, ITEMS(step)), "at a system call");
    assert_fails_with(play_code(TEXT("\x90\xcd\x80"), FOREIGN_MKDIR, ITEMS(run)), "cannot run");
    assert_fails_with(play_code(TEXT("\xcd\x80"), FOREIGN_MKDIR, ITEMS(step)), "at a system call");
}

TEST(the_kernel_ends_a_process_that_gets_a_call_through)
{
    const u64 numbers[] = {SYS_getppid, SYS_write, SYS_openat, SYS_socket, SYS_kill, SYS_clone};
    struct sandbox sandbox = {0};
    assert_ok(sandbox_open(&sandbox));
    for (size_t i = 0; i < COUNT_OF(numbers); i++) {
        struct tracee process;
        assert_ok(sandbox_fork(&sandbox, &sandbox.blank, &process));
        assert_fails_with(
            sandbox_call(&sandbox, &process, &(struct system_call){.number = numbers[i]}),
            "a system call that a replay may not make");
        sandbox_end(&process);
    }
    sandbox_close(&sandbox);
}

TEST(an_arrival_checks_the_registers)
{
    assert_fails_with(play_item((struct item){ITEM_ARRIVAL, .arrival = {1, .address = CODE}}),
                      "its registers are not as they were");
}

TEST(the_limits_of_an_item)
{
    AUTO_FREE u8 *zeros = calloc(1, BLOCK_SIZE_MAX);
    struct item content = {ITEM_CONTENT, .content = {OBJECTS_MAX - 1, .offset = 0},
                           .bytes = {zeros, ITEM_BYTES_MAX}};
    assert_ok(play_item(content));
    content.bytes.size++;
    assert_fails_with(play_item(content), "something that is no item");
    content.bytes.size = BLOCK_SIZE_MAX;
    assert_fails_with(play_item(content), "is damaged");
    assert_fails_with(play_item((struct item){ITEM_HOLE, .content = {OBJECTS_MAX, 0, .size = 1}}),
                      "an object that cannot be");
    assert_fails_with(
        play_item((struct item){ITEM_HOLE, .content = {1, OBJECT_SIZE_MAX, .size = 1}}),
        "an object that cannot be");
}

TEST(the_limit_of_threads)
{
    struct forgery forgery;
    begin(&forgery, TEXT("\x90"), 0);
    for (u64 number = 2; number <= 65537; number++)
        journal_add(forgery.journal, &(struct item){ITEM_THREAD, .thread = {number, 9, .tid = 9}});
    assert_fails_with(play(&forgery), "over 65536 threads");
}

/* So many real processes would starve the machine, so all but one are stand-ins. */
TEST(the_limit_of_processes)
{
    enum { MOST = 16384 };
    struct forgery forgery;
    begin(&forgery, TEXT("\x90"), 0);
    assert_ok(play(&forgery));
    OWNED(perf_file) file = NULL;
    OWNED(replayer) replayer = NULL;
    assert_ok(perf_file_open("perf.data", NULL, &file));
    assert_ok(replayer_open(file, &(struct replayer_options){0}, &replayer));
    assert_ok(vec_extend_to(&replayer->living, MOST - 1));
    assert_ok(members_add_space(replayer, 1, &replayer->sandbox.blank));
    assert_fails_with(members_add_space(replayer, 2, &replayer->sandbox.blank),
                      "over 16384 processes");
    replayer->living.items[0] = replayer->living.items[MOST - 1];
    replayer->living.count = 1;
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(its_code_makes_no_system_call),
        cmocka_unit_test(the_kernel_ends_a_process_that_gets_a_call_through),
        cmocka_unit_test(an_arrival_checks_the_registers),
        cmocka_unit_test(the_limits_of_an_item),
        cmocka_unit_test(the_limit_of_threads),
        cmocka_unit_test(the_limit_of_processes),
    };
    return cmocka_run_group_tests(tests, scratch_enter, scratch_leave);
}
