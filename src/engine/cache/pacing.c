#include "engine/cache/pacing.h"

#include <fcntl.h>
#include <sched.h>
#include <unistd.h>

#include "base/file.h"

enum {
    PATIENCE = 8000, /* rounds of `pause`: some 200 microseconds */
    SETBACKS_MAX = 3,
    AHEAD_POLLING = 1,
    AHEAD_SLEEPING = 12,
};

void pacing_open(struct pacing *pacing)
{
    cpu_set_t allowed;
    bool is_alone = sched_getaffinity(0, sizeof allowed, &allowed) == 0 && CPU_COUNT(&allowed) == 1;
    *pacing = (struct pacing){.load_fd = open("/proc/loadavg", O_RDONLY | O_CLOEXEC),
                              .processors = is_alone ? 1 : sysconf(_SC_NPROCESSORS_ONLN)};
}

void pacing_close(struct pacing *pacing)
{
    fd_close(&pacing->load_fd);
}

/* The fourth field, which counts perfloom too. */
static long running_threads(const struct pacing *pacing)
{
    char text[128] = "";
    if (pread(pacing->load_fd, text, sizeof text - 1, 0) <= 0)
        return 1;
    char *slash = strchr(text, '/');
    if (slash)
        *slash = '\0';
    const char *field = strrchr(text, ' ');
    return field ? strtol(field, NULL, 10) : 1;
}

void pacing_review(struct pacing *pacing)
{
    pacing->setbacks = 0;
    pacing->is_polling = pacing->processors > 1 && running_threads(pacing) <= pacing->processors;
}

void pacing_note_setback(struct pacing *pacing)
{
    if (++pacing->setbacks >= SETBACKS_MAX)
        pacing->is_polling = false;
}

struct visit_terms pacing_terms(const struct pacing *pacing, u32 room)
{
    if (pacing->is_polling)
        return (struct visit_terms){.room = room, .patience = PATIENCE, .ahead = AHEAD_POLLING};
    return (struct visit_terms){.room = room, .ahead = AHEAD_SLEEPING};
}
