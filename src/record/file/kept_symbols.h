/* Keeps the symbols and unwind rules of the binaries at the addresses that a recording holds, so
 * that it can still be read once they have been rebuilt. */
#pragma once

#include "formats/perf_writer.h"

/* Reads the recording back from `path`, so all other attachments come first. */
MUST_CHECK struct error *kept_symbols_attach(const char *path, struct perf_writer *writer);
