#include "base/vec.h"

struct error *vec_grow(void *items, size_t *capacity, size_t count, size_t extra, size_t item_size)
{
    size_t wanted, size;
    if (__builtin_add_overflow(count, extra, &wanted))
        return error_no_memory();
    wanted = MAX(wanted, *capacity + *capacity / 2 + 4);
    if (__builtin_mul_overflow(wanted, item_size, &size))
        return error_no_memory();

    void *array;
    memcpy(&array, items, sizeof array);
    TRY_ALLOC(array = realloc(array, size));
    memcpy(items, &array, sizeof array);
    *capacity = wanted;
    return NULL;
}

void vec_free(void *vec)
{
    free_owned(vec);
    memset(vec, 0, sizeof(u8_vec));
}
