/* Writes the branch that ends a stretch of a fragment. */
#pragma once

#include "engine/cache/x86/builder.h"

void emit_branch(struct builder *b, const struct instruction_form *form);
