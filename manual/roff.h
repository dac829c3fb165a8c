/* The markup of man pages. */
#pragma once

#include "base/output.h"

/* Starts a page, up to the heading of its name. */
void roff_start(struct output *output, const char *prefix, const char *name, int section);
/* Plain text, of one line or several, in which nothing is markup. */
void roff_text(struct output *output, const char *text);
/* The same, and ends the line. */
void roff_line(struct output *output, const char *text);
