/* What editors and other systems' shells do to a text file. */
#pragma once

#include "base/error.h"

/* Takes a UTF-8 byte order mark off the start of a text, and refuses forms that would be misread.
 * `name` is for messages. */
MUST_CHECK struct error *text_form_accept(const char *name, struct bytes *text);
