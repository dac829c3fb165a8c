#include "remote/protocol/monitor_words.h"

struct error *monitor_words_split(struct monitor_words *words, char *line)
{
    for (char *word; (word = strsep(&line, " \t\n,"));)
        if (*word)
            TRY(vec_push(&words->all, word));
    return NULL;
}

void monitor_words_free(struct monitor_words *words)
{
    vec_free(&words->all);
}

bool monitor_words_take(struct monitor_words *words, const char *word)
{
    bool is_next = monitor_words_left(words) && same_text(words->all.items[words->next], word);
    words->next += is_next;
    return is_next;
}

bool monitor_words_choose(struct monitor_words *words, const char *const *choices, int *index)
{
    for (int i = 0; choices[i]; i++) {
        if (monitor_words_take(words, choices[i])) {
            *index = i;
            return true;
        }
    }
    return false;
}

struct error *monitor_words_number(struct monitor_words *words, u64 *number)
{
    enum { DIGITS_MAX = 18 };
    static const char units[] = "KMG";
    const char *flag = words->all.items[words->next - 1];
    const char *text = monitor_words_left(words) ? words->all.items[words->next++] : "";
    size_t digits = strspn(text, "0123456789");
    const char *unit = text[digits] ? strchr(units, text[digits] & ~0x20) : NULL;
    u64 scale = unit && *unit ? UINT64_C(1) << 10 * (unit - units + 1) : 1;
    if (!digits || digits > DIGITS_MAX || text[digits + (scale > 1)] ||
        __builtin_mul_overflow(strtoull(text, NULL, 10), scale, number))
        return error_usage("%s takes a number, not '%s'", flag, text);
    return NULL;
}

struct error *monitor_words_end(const struct monitor_words *words)
{
    if (!monitor_words_left(words))
        return NULL;
    return error_usage("did not expect '%s'", words->all.items[words->next]);
}
