/* gdb numbers signals its own way on the wire. */
#pragma once

/* Both give 0 for a signal that has no match. */
int signal_to_gdb(int linux_number);
int signal_from_gdb(int gdb_number);
