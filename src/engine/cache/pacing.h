/* Whether perfloom and a thread should poll for each other, or sleep. An answer through the mailbox
 * takes well under a microsecond, and waking each other 10 to 100; but polling needs a processor
 * each. */
#pragma once

#include "base/common.h"

/* How a visit goes on from here. */
struct visit_terms {
    u32 room;     /* the edges that it may take before it asks again; 1 to LOG_ROOM */
    u32 patience; /* how long it polls for an answer before it sleeps or stops */
    u32 ahead;    /* how many more fragments to make of what may run next */
};

struct pacing {
    int load_fd;
    long processors;
    bool is_polling;
    u32 setbacks;
};

void pacing_open(struct pacing *pacing);
void pacing_close(struct pacing *pacing);

/* Looks at the machine's load, while the thread in question runs. */
void pacing_review(struct pacing *pacing);
/* Polling was in vain. After a few of these it stops until the next review. */
void pacing_note_setback(struct pacing *pacing);
struct visit_terms pacing_terms(const struct pacing *pacing, u32 room);

/* How long perfloom polls after the last sign of life. */
enum { PACING_POLL_NS = 250000 };
