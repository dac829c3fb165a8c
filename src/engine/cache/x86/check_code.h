/* The checks in a fragment: that the log has room, and that the original is as it was. For the
 * second, crc32 is the one way to compare many bytes that leaves the flags alone. */
#pragma once

#include "engine/cache/x86/builder.h"

void emit_room_check_with_flags(struct builder *b);
/* Where nothing falls through. */
void land_full(struct builder *b);
void emit_room_check(struct builder *b, bool has_gap_nearby);
/* Whether this processor can run them. */
bool check_code_is_supported(void);
void emit_check(struct builder *b);
