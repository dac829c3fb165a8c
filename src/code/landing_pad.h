/* Where an exception lands in a function, from the table that GCC and LLVM write for C++ and Rust:
 * the language-specific data area of the Itanium C++ ABI. */
#pragma once

#include "code/module.h"

/* For an exception that comes out of the call at `address`. Gives 0 if it passes the function by.
 */
MUST_CHECK struct error *module_landing_pad(struct module *module, u64 address, u64 *landing_pad);
