/* Lets each allocation and mapping fail in turn: those inside libc and libelf too, but not libdw's.
 */
#pragma once

/* Calls `work` until it gets through with no failure. It must give 0 or ENOMEM, and leak no memory
 * and no descriptor. Returns how many failures were reported. */
long fail_each_allocation(int (*work)(void));
