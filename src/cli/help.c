#include "cli/help.h"

#include <unistd.h>

struct error *help_print_version(void)
{
    AUTO_OUTPUT struct output output = output_to_fd(STDOUT_FILENO, "standard output");
    output_text(&output, "perfloom " PERFLOOM_VERSION "\n");
    return output_finish(&output);
}

void help_free(struct help *help)
{
    vec_free(&help->flags);
}
