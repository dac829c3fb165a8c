/* Small machine-code programs, a child that runs one, and single-stepping as the oracle. */
#pragma once

#include "kernel/tracee.h"

/* A program is position-independent, starts at its first byte and ends at an int3. Its data and its
 * stack follow the code. */
enum { SPECIMEN_DATA = 0x10000, SPECIMEN_DATA_SIZE = 0x4000 };
enum { SPECIMEN_WATCHED = SPECIMEN_DATA + 102 };

enum placement {
    PLACE_FAR,      /* among the libraries, where its data is out of the cache's reach */
    PLACE_NEAR,     /* beside the program */
    PLACE_LOW,      /* below 2 GB */
    PLACE_WRITABLE, /* as a JIT's code is */
    PLACE_COUNT,
};

struct specimen {
    u8 *base;
};

struct specimen specimen_load(struct bytes code, enum placement placement);
void specimen_unload(struct specimen *specimen);
/* Every form of branch and operand that the cache treats specially. */
struct bytes specimen_corner_cases(void);
void specimen_generate(u64 seed, u8_vec *code);

/* Forks a child that spins at one instruction, with known registers, until it is released. */
pid_t specimen_start(const struct specimen *specimen);
void specimen_release(const struct tracee *tracee, const struct specimen *specimen);
/* Starts one, and leaves it released and stopped at the instruction that it spun at. */
void specimen_start_stopped(const struct specimen *specimen, struct tracee *tracee);
void specimen_kill(pid_t pid);
u64 specimen_hash_data(const struct specimen *specimen, pid_t pid);

/* For this process and its children: a step is then ten times as fast. */
void specimen_use_one_processor(void);

struct oracle {
    VEC(struct registers) states; /* before each instruction; the last is at the int3 */
    u64 data_hash;                /* at the end */
};

void oracle_run(const struct specimen *specimen, struct oracle *oracle);
void assert_same_registers(const struct registers *actual, const struct registers *expected);
