#include "report/page/page_json.h"

#include <errno.h>

#include "base/escape.h"

void page_json_text(struct output *output, const char *text)
{
    AUTO_OUTPUT struct output visible = {0};
    output_escaped(&visible, text, NULL);
    const char *escaped = output_as_text(&visible);
    if (escaped)
        output_json_string(output, escaped);
    else
        output->failure = ENOMEM;
}
