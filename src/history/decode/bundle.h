/* LLDB's trace bundles: a folder with a trace.json that names the packets and the modules. LLDB
 * prints the form with `trace schema intel-pt`. */
#pragma once

#include "history/decode/history.h"

/* Whether the path is a folder or a .json file. */
bool bundle_is_named(const char *path);
/* Fills an empty history. */
MUST_CHECK struct error *bundle_read(struct history *history, const char *path);
/* Makes the folder if need be. What LLDB could not decode is left out, with a warning. */
MUST_CHECK struct error *bundle_write(struct history_thread *const *threads, size_t thread_count,
                                      const char *folder);
