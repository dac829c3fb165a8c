/* Makes a profile from the sorted counters of a described binary. Each function fills an empty
 * profile; those for probes need the binary's probes to have been read. */
#pragma once

#include "pgo/binary/profiled_binary.h"
#include "pgo/counters/counters.h"
#include "pgo/model/sample_profile.h"

MUST_CHECK struct error *generate_flat(struct sample_profile *profile,
                                       struct profiled_binary *binary,
                                       const struct counters *counters);
MUST_CHECK struct error *generate_line_contexts(struct sample_profile *profile,
                                                struct profiled_binary *binary,
                                                const struct counters *counters);
MUST_CHECK struct error *generate_probe_contexts(struct sample_profile *profile,
                                                 struct profiled_binary *binary,
                                                 const struct counters *counters);
