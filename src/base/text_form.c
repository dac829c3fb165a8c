#include "base/text_form.h"

static bool take_mark(struct bytes *text, const char *mark)
{
    size_t size = strlen(mark);
    if (text->size < size || memcmp(text->data, mark, size) != 0)
        return false;
    *text = (struct bytes){text->data + size, text->size - size};
    return true;
}

struct error *text_form_accept(const char *name, struct bytes *text)
{
    if (take_mark(text, "\xff\xfe") || take_mark(text, "\xfe\xff"))
        return error_remedy(error_new("%s: it is UTF-16 text", name),
                            "convert it with 'iconv -f UTF-16 -t UTF-8'");
    take_mark(text, "\xef\xbb\xbf");
    if (text->size && !memchr(text->data, '\n', text->size) &&
        memchr(text->data, '\r', text->size - 1))
        return error_remedy(error_new("%s: its lines end with a carriage return alone", name),
                            "convert it with \"tr '\\r' '\\n'\"");
    return NULL;
}
