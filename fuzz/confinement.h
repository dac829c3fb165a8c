/* Keeps a target whose input is commands from reaching the machine. The linker sends here the calls
 * that CMakeLists.txt lists. Those that start or touch a process always abort. */
#pragma once

#include <stdbool.h>

/* While confined, no file exists outside the subject's folder, and none can be written. */
void confine(bool is_wanted);
