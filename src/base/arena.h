/* Memory that is handed out in pieces and freed at once. All zeros is an empty arena.
 * Each function returns NULL when memory runs out. */
#pragma once

#include "base/common.h"

struct arena {
    struct arena_block *newest;
    size_t used, capacity;
};

/* Zeroed, and aligned to 8. */
MUST_CHECK void *arena_alloc(struct arena *arena, size_t size);
MUST_CHECK void *arena_array(struct arena *arena, size_t count, size_t item_size);
/* A copy with a NUL after it. */
MUST_CHECK void *arena_copy(struct arena *arena, const void *data, size_t size);
MUST_CHECK char *arena_text(struct arena *arena, const char *text);
MUST_CHECK char *arena_printf(struct arena *arena, const char *format, ...) PRINTF_LIKE(2);
void arena_free(struct arena *arena);
