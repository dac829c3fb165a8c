/* A binary's instructions as a profile sees them, with their inline stacks and probes. */
#pragma once

#include "base/output.h"
#include "pgo/binary/profiled_binary.h"

/* The binary is described. */
MUST_CHECK struct error *listing_write(struct profiled_binary *binary, struct output *output);
/* The GUID, name and checksum of every function with probes, once those are read. */
void listing_write_probe_descriptions(const struct profiled_binary *binary, struct output *output);
