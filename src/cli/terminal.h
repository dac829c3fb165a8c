/* What commands do only for a person at a terminal: colour, a fit to its width, a pager and a
 * progress bar. */
#pragma once

#include "base/text_style.h"
#include "kernel/child.h"

struct terminal {
    bool is_interactive, has_output, shows_progress;
    u64 next_draw;
    struct child pager;
    int pager_input;
};

/* Whether both standard output and standard error are a terminal. */
bool terminal_is_interactive(void);
void terminal_clear_line(void);
/* Escapes `text`. */
void terminal_print_line(int fd, const char *prefix, const char *text);

struct terminal terminal_detect(void);
/* Opens the output for results: `path`, or with NULL standard output, through a pager on a
 * terminal. `style` may be NULL for a format that is not for people. */
MUST_CHECK struct error *terminal_open_output(struct terminal *terminal, const char *path,
                                              struct output *output, struct text_style *style);
/* The same for slow work that is still to come: the progress bar stays until there is output. */
MUST_CHECK struct error *terminal_open_late_output(struct terminal *terminal, const char *path,
                                                   struct output *output, struct text_style *style);
/* For `what` cannot be read in a terminal: a usage error if that is where it would go. */
MUST_CHECK struct error *terminal_refuse(const char *path, const char *what,
                                         const char *example_path);
/* For struct warnings, with the terminal as its context: draws a bar once a second has passed. */
void terminal_show_progress(void *context, const char *activity, u64 done, u64 total);
/* Where a warning can go without spoiling the screen. */
int terminal_message_fd(struct terminal *terminal);
/* Waits for the pager. */
void terminal_finish(struct terminal *terminal);
