/* cmocka, and what the unit tests share. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/error.h"

#define TEST(name) static void name(void **state __attribute__((unused)))

/* Both consume the error. */
#define assert_ok(call) check_error((call), NULL, __FILE__, __LINE__)
#define assert_fails_with(call, text) check_error((call), (text), __FILE__, __LINE__)
void check_error(struct error *error, const char *expected, const char *file, int line);

/* The next number of a seeded sequence, for property tests. */
u64 random_next(u64 *seed);
u64 random_below(u64 *seed, u64 limit);

/* A cmocka setup and teardown that run a group in a fresh, empty folder. */
int scratch_enter(void **state);
int scratch_leave(void **state);
