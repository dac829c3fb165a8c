#include "cli/llvm_flags.h"

#include <errno.h>
#include <stdio.h>
#include <unistd.h>

#include "cli/options.h"
#include "cli/suggestion.h"

#define HELP_NAMES "h|help|help-hidden|help-list|help-list-hidden"

static bool is_one_of(const char *word, size_t length, const char *choices)
{
    int position;
    return !error_discard(options_choose("", choices, word, length, &position));
}

static const struct llvm_flag *find_flag(const struct llvm_flag *flags, const char *name,
                                         size_t length)
{
    for (; flags->name; flags++)
        if (flags->kind != LLVM_HEADING && is_one_of(name, length, flags->name))
            return flags;
    return NULL;
}

static struct error *unknown_flag(const struct llvm_flag *flags, const char *name, size_t length,
                                  struct arena *arena)
{
    struct suggestion suggestion = {0};
    TRY_ALLOC(suggestion.typed = arena_copy(arena, name, length));
    for (; flags->name; flags++) {
        const char *known;
        TRY_ALLOC(known = arena_copy(arena, flags->name, strcspn(flags->name, "|")));
        if (flags->kind != LLVM_HEADING)
            suggestion_consider(&suggestion, known);
    }
    suggestion_consider(&suggestion, "help");
    suggestion_consider(&suggestion, "version");
    struct error *error = error_usage("unknown flag '--%s'", suggestion.typed);
    return suggestion.best ? error_remedy(error, "did you mean '--%s'?", suggestion.best) : error;
}

static struct error *set_switch(const struct llvm_flag *flag, const char *name, const char *text)
{
    bool is_on = !*text || is_one_of(text, strlen(text), "1|true|True|TRUE");
    if (!is_on && !is_one_of(text, strlen(text), "0|false|False|FALSE"))
        return error_usage("%s takes 0, 1, false or true, not '%s'", name, text);
    if (flag->kind == LLVM_SWITCH)
        *(bool *)flag->value = is_on;
    else
        *(int *)flag->value = is_on;
    return NULL;
}

static struct error *add_items(text_vec *list, const char *text, struct arena *arena)
{
    if (access(text, F_OK) == 0)
        return vec_push(list, text);
    for (;; text++) {
        size_t length = strcspn(text, ",");
        const char *item;
        TRY_ALLOC(item = arena_copy(arena, text, length));
        TRY(vec_push(list, item));
        if (!*(text += length))
            return NULL;
    }
}

struct error *llvm_flags_integer(const char *name, const char *text, i64 lowest, i64 highest,
                                 i64 *value)
{
    char *end;
    errno = 0;
    *value = strtoll(text, &end, 0);
    if (errno || end == text || *end || *value < lowest || *value > highest)
        return error_usage("%s takes a whole number from %" PRId64 " to %" PRId64 ", not '%s'",
                           name, lowest, highest, text);
    return NULL;
}

static struct error *set_value(const struct llvm_flag *flag, const char *text, struct arena *arena)
{
    const char *name;
    TRY_ALLOC(name = arena_printf(arena, "--%.*s", (int)strcspn(flag->name, "|"), flag->name));
    char *end;
    switch (flag->kind) {
    case LLVM_TEXT:
        *(const char **)flag->value = text;
        return NULL;
    case LLVM_LIST:
        return add_items(flag->value, text, arena);
    case LLVM_INTEGER:
        return llvm_flags_integer(name, text, flag->lowest, flag->highest, flag->value);
    case LLVM_REAL:
        *(double *)flag->value = strtod(text, &end);
        return end == text || *end ? error_usage("%s takes a number, not '%s'", name, text) : NULL;
    case LLVM_CHOICE:
        return options_choose(name, flag->argument, text, strlen(text), flag->value);
    default:
        return set_switch(flag, name, text);
    }
}

static struct error *describe(const struct llvm_flag *flags, struct help *help)
{
    help->separator = '=';
    for (const char *heading = NULL; flags->name; flags++) {
        if (flags->kind == LLVM_HEADING)
            heading = flags->name;
        if (!flags->help)
            continue;
        struct flag_help flag = {TAKE(heading), .argument = flags->argument, .text = flags->help};
        const char *bar = strchrnul(flags->name, '|');
        snprintf(flag.name, sizeof flag.name, "%.*s", (int)(bar - flags->name), flags->name);
        snprintf(flag.alias, sizeof flag.alias, "%s", *bar ? bar + 1 : "");
        TRY(vec_push(&help->flags, flag));
    }
    return NULL;
}

struct error *llvm_flags_parse(struct invocation *invocation, const struct llvm_flag *flags,
                               struct arena *arena, bool *is_done)
{
    for (char **word = invocation->arguments; *word; word++) {
        if ((*word)[0] != '-' || !(*word)[1])
            return error_usage("unexpected argument '%s'", *word);
        const char *name = *word + ((*word)[1] == '-' ? 2 : 1);
        if ((*is_done = same_text(name, "version")))
            return help_print_version();
        if ((*is_done = is_one_of(name, strlen(name), HELP_NAMES)))
            return describe(flags, &invocation->help);
        size_t length = strcspn(name, "=");
        const struct llvm_flag *flag = find_flag(flags, name, length);
        if (!flag)
            return unknown_flag(flags, name, length, arena);
        const char *text = name[length] ? name + length + 1 : "";
        if (!name[length] && flag->argument && !(text = *++word))
            return error_usage("--%s needs a value", name);
        TRY(set_value(flag, text, arena));
    }
    return NULL;
}
