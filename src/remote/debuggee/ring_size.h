/* How much of a thread's trace a debugger may ask to have kept. */
#pragma once

/* Bytes of packets for each thread. A size outside the bounds is taken to the nearer one. */
enum { RING_SIZE_MIN = 16 << 10, RING_SIZE_USUAL = 1 << 20, RING_SIZE_MAX = 1 << 30 };
