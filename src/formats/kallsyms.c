#include "formats/kallsyms.h"

static bool parse_line(const char *next, const char *end, struct kallsym *symbol)
{
    symbol->address = 0;
    for (; next < end && *next != ' '; next++)
        symbol->address = symbol->address << 4 | (u64)((*next & 0xf) + (*next > '9' ? 9 : 0));
    if (!symbol->address || end - next < (ptrdiff_t)sizeof " T ")
        return false;
    symbol->type = next[1];
    symbol->name = next + strlen(" T ");
    const char *tab = memchr(symbol->name, '\t', (size_t)(end - symbol->name));
    symbol->name_length = (u32)((tab ? tab : end) - symbol->name);
    return true;
}

static int compare_symbols(const void *a, const void *b)
{
    const struct kallsym *left = a, *right = b;
    return left->address != right->address ? COMPARE(left->address, right->address)
                                           : COMPARE(left->name, right->name);
}

struct error *kallsyms_parse(struct bytes text, kallsym_vec *symbols)
{
    const char *next = (const char *)text.data, *end;
    bool is_sorted = true;
    for (size_t left = text.size; left && (end = memchr(next, '\n', left)); next = end + 1) {
        left -= (size_t)(end + 1 - next);
        struct kallsym symbol;
        if (!parse_line(next, end, &symbol))
            continue;
        is_sorted &= !symbols->count || vec_last(symbols)->address <= symbol.address;
        TRY(vec_push(symbols, symbol));
    }
    if (!is_sorted)
        vec_sort(symbols, compare_symbols);
    return NULL;
}
