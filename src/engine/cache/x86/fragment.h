/* Turns a stretch of the program's code into a fragment. */
#pragma once

#include "engine/cache/x86/builder.h"

/* The fragment becomes the last one. Its links lead nowhere yet. */
void fragment_write(struct translation *translation, const struct fragment_plan *plan);
