/* What perfloom asks of the scheduler while a program waits for it. */
#pragma once

/* Asks for short time slices, with which the calling thread runs soon after it wakes, even on a
 * busy machine. It needs no privilege, and has no effect before Linux 6.12. */
void scheduling_ask_for_promptness(void);
