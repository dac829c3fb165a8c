/* A live process as a debuggee. */
#pragma once

#include "remote/debuggee/debuggee.h"
#include "remote/debuggee/live_process.h"

MUST_CHECK struct error *debuggee_open_live(struct debuggee *debuggee,
                                            const struct live_options *options,
                                            struct warnings *warnings);
