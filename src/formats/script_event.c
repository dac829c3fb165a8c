#include "formats/script_event.h"

#include <ctype.h>
#include <sys/mman.h>

static const char prefix[] = "PERF_RECORD_";
enum { PREFIX_LENGTH = sizeof prefix - 1, RARE_LETTER_INDEX = 3 };

const char *script_event_find(const char *text, const char *end)
{
    /* Samples hardly ever hold an F, so this runs at the speed of memchr. */
    while (end - text >= PREFIX_LENGTH) {
        const char *letter = memchr(text + RARE_LETTER_INDEX, prefix[RARE_LETTER_INDEX],
                                    (size_t)(end - text) - PREFIX_LENGTH + 1);
        if (!letter)
            break;
        text = letter - RARE_LETTER_INDEX;
        if (memcmp(text, prefix, PREFIX_LENGTH) == 0)
            return text;
        text++;
    }
    return NULL;
}

/* Each of these steps over what it accepts. */
static bool accept_text(const char **text, const char *expected)
{
    bool found = starts_with(*text, expected);
    *text += found ? strlen(expected) : 0;
    return found;
}

static bool accept_id(const char **text, u32 *id)
{
    const char *start = *text;
    *id = (u32)strtoll(start, (char **)text, 10);
    return *text != start;
}

static bool accept_hex(const char **text, u64 *value)
{
    if (!isxdigit((u8) * *text))
        return false;
    *value = strtoull(*text, (char **)text, 16);
    return true;
}

static struct build_id parse_build_id(const char *text)
{
    struct build_id id = {0};
    if (!accept_text(&text, " <"))
        return id;
    for (; id.size < BUILD_ID_MAX && isxdigit((u8)text[0]) && isxdigit((u8)text[1]); text += 2)
        id.bytes[id.size++] = (u8)strtoul((char[]){text[0], text[1], 0}, NULL, 16);
    return id;
}

/* PID/TID: [START(SIZE) @ OFFSET DETAILS]: PROTECTION PATH */
static bool parse_mmap(const char *text, struct perf_mmap *mmap)
{
    if (!accept_id(&text, &mmap->pid) || !accept_text(&text, "/") ||
        !accept_id(&text, &mmap->tid) || !accept_text(&text, ": [") ||
        !accept_hex(&text, &mmap->start) || !accept_text(&text, "(") ||
        !accept_hex(&text, &mmap->size) || !accept_text(&text, ") @ ") ||
        !accept_hex(&text, &mmap->file_offset))
        return false;
    mmap->build_id = parse_build_id(text);
    const char *protection = strstr(text, "]: ");
    const char *blank = protection ? strchr(protection + 3, ' ') : NULL;
    if (!blank)
        return false;
    mmap->protection = memchr(protection, 'x', (size_t)(blank - protection)) ? PROT_EXEC : 0;
    mmap->path = blank + 1;
    return true;
}

/* [ exec]: NAME:PID/TID */
static bool parse_comm(const char *text, struct perf_comm *comm)
{
    comm->is_exec = starts_with(text, " exec");
    text = strrchr(text, ':');
    return text && accept_text(&text, ":") && accept_id(&text, &comm->pid) &&
           accept_text(&text, "/") && accept_id(&text, &comm->tid);
}

/* PID:TID):(PARENT_PID:PARENT_TID) */
static bool parse_fork(const char *text, struct perf_task *task)
{
    return accept_id(&text, &task->pid) && accept_text(&text, ":") &&
           accept_id(&text, &task->tid) && accept_text(&text, "):(") &&
           accept_id(&text, &task->parent_pid) && accept_text(&text, ":") &&
           accept_id(&text, &task->parent_tid);
}

struct script_event script_event_parse(const char *text)
{
    struct script_event event;
    memset(&event, 0, sizeof event);
    text += PREFIX_LENGTH;
    if (accept_text(&text, "MMAP2") || accept_text(&text, "MMAP"))
        event.kind = parse_mmap(text, &event.mmap) ? SCRIPT_EVENT_MMAP : SCRIPT_EVENT_DAMAGED;
    else if (accept_text(&text, "COMM"))
        event.kind = parse_comm(text, &event.comm) ? SCRIPT_EVENT_COMM : SCRIPT_EVENT_DAMAGED;
    else if (accept_text(&text, "FORK("))
        event.kind = parse_fork(text, &event.task) ? SCRIPT_EVENT_FORK : SCRIPT_EVENT_DAMAGED;
    return event;
}
