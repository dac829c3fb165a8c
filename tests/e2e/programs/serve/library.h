#pragma once

extern volatile long visits;

long descend(long depth);
void deliver(long *place, long value);
