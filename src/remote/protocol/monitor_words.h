/* The words of a monitor command, read from left to right. */
#pragma once

#include "base/vec.h"

struct monitor_words {
    text_vec all;
    size_t next;
};

/* Cuts `line` in place, at blanks and commas. */
MUST_CHECK struct error *monitor_words_split(struct monitor_words *words, char *line);
void monitor_words_free(struct monitor_words *words);

static inline bool monitor_words_left(const struct monitor_words *words)
{
    return words->next < words->all.count;
}

/* Steps over `word` if it comes next. */
bool monitor_words_take(struct monitor_words *words, const char *word);
/* Steps over the next word if it is one of `choices`, which ends with NULL, and gives its index. */
bool monitor_words_choose(struct monitor_words *words, const char *const *choices, int *index);
/* A decimal number, with K, M or G for powers of 1024. */
MUST_CHECK struct error *monitor_words_number(struct monitor_words *words, u64 *number);
/* The error for the next word, or NULL if there is none. */
MUST_CHECK struct error *monitor_words_end(const struct monitor_words *words);
