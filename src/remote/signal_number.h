/* What the server knows of signals. gdb numbers them its own way on the wire. */
#pragma once

#include <stdbool.h>

/* Both give 0 for a signal that has no match. */
int signal_to_gdb(int linux_number);
int signal_from_gdb(int gdb_number);
/* Whether it is one that an instruction raises instead of completing. */
bool signal_is_fault(int linux_number);
