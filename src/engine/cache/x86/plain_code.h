/* Copies an ordinary instruction, so that it reaches the same data from its new place. */
#pragma once

#include "engine/cache/x86/builder.h"

void emit_copy(struct builder *b, const struct instruction_form *form);
