#include "code/landing_pad.h"

#include <dwarf.h>

#include "code/frame_table.h"

static u64 search_call_sites(struct cursor table, u64 function, u64 address)
{
    u8 encoding = cursor_u8(&table);
    u64 base = encoding == DW_EH_PE_omit ? function : frame_table_read_encoded(&table, encoding);
    if (cursor_u8(&table) != DW_EH_PE_omit)
        cursor_uleb(&table); /* where the types are */
    encoding = cursor_u8(&table);
    for (struct cursor sites = cursor_split(&table, cursor_uleb(&table)); cursor_left(&sites);) {
        u64 start = function + frame_table_read_encoded(&sites, encoding);
        u64 size = frame_table_read_encoded(&sites, encoding);
        u64 pad = frame_table_read_encoded(&sites, encoding);
        cursor_uleb(&sites); /* what it catches */
        if (!sites.failed && address - start < size)
            return pad ? base + pad : 0;
    }
    return 0;
}

struct error *module_landing_pad(struct module *module, u64 address, u64 *landing_pad)
{
    struct unwind_row row;
    *landing_pad = 0;
    TRY(module_unwind_row(module, address, &row));
    if (row.is_known && row.language_data)
        *landing_pad = search_call_sites(
            cursor_over(module_code(module, row.language_data), row.language_data),
            row.function_start, address);
    return NULL;
}
