/* The build's own tool that writes the man pages and the shells' completions, from the commands'
 * tables of flags and from the public headers. */
#pragma once

#include "cli/commands.h"

/* Writes one command's part of a file. */
typedef void command_writer(const struct command *command, const struct help *help,
                            struct output *output);

command_writer man_write_command, man_write_summary, bash_write_command, zsh_write_command,
    zsh_write_summary;

/* Changes `header`. Lists the functions that it declares, as pointers into it. */
MUST_CHECK struct error *man_write_library(const char *name, char *header, text_vec *functions,
                                           struct output *output);
