/* All the commands, and what --help says of them. */
#pragma once

#include "cli/command.h"

/* The next by rank, or NULL. After NULL comes the first. */
const struct command *command_after(const struct command *previous);
#define for_each_command(each)                                                                     \
    for (const struct command *each = command_after(NULL); each; each = command_after(each))

void help_write_overview(struct output *output);
void help_write_command(const struct command *command, const struct help *help,
                        struct output *output);
