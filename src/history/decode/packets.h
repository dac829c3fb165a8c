/* Reads Intel PT packets through libipt, as answers to the questions that walking the code raises.
 * In a build without libipt, opening fails and says so. */
#pragma once

#include "base/output.h"
#include "formats/pt_piece.h"

/* NULL if this build can decode. */
MUST_CHECK struct error *packets_check_support(void);

/* What the packets hold next. */
enum packet_news {
    NEWS_BRANCH,      /* a branch's direction or target */
    NEWS_ENABLED,     /* tracing goes on at `to` */
    NEWS_DISABLED,    /* the next branch that needs the trace, or goes to `to`, leaves it */
    NEWS_INTERRUPTED, /* before the instruction at `from`, control went to `to` */
    NEWS_OVERFLOW,    /* packets were dropped; tracing goes on at `to` */
    NEWS_END,
    NEWS_DAMAGE,
};

struct packet_reader {
    u64 start, start_tsc; /* where and when the PSB was written; 0 when it does not say */
    enum packet_news news;
    u64 from, to; /* `to` is 0 for a place that is not traced */
    bool is_32_bit;
    const char *damage; /* what is wrong with the packets */

    struct pt_query_decoder *decoder;
    int status;
};

/* `packets` start with a PSB; what follows a second one is not to be read. The reader must be
 * closed either way. */
MUST_CHECK struct error *packet_reader_open(struct packet_reader *reader,
                                            const struct pt_setup *setup, struct bytes packets);
void packet_reader_close(struct packet_reader *reader);

/* At NEWS_BRANCH. Each is false, and takes nothing, if the packets hold the other kind next. */
bool packet_reader_direction(struct packet_reader *reader, bool *is_taken);
bool packet_reader_target(struct packet_reader *reader, u64 *target);
/* Passes over the present news, of whatever kind but the last two. */
void packet_reader_skip(struct packet_reader *reader);
/* The time stamp counter, as far as the packets so far tell it; else 0. */
u64 packet_reader_tsc(const struct packet_reader *reader);

/* One line for each packet. `offset` is that of `packets` in their stream. */
MUST_CHECK struct error *packets_dump(const struct pt_setup *setup, struct bytes packets,
                                      u64 offset, struct output *output);
