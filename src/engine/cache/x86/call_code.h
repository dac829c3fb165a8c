/* Writes a system call that is made in the cache. */
#pragma once

#include "engine/cache/x86/builder.h"

void emit_system_call(struct builder *b);
