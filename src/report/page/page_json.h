/* Small pieces of the JSON inside a page. */
#pragma once

#include "base/output.h"

/* A string that reads as it would in a terminal: a browser too obeys marks that reorder text. */
void page_json_text(struct output *output, const char *text);
/* Writes a comma, unless this is the first item of a list. */
static inline void page_json_item(struct output *output, size_t index)
{
    if (index)
        output_char(output, ',');
}
