#include "cli/llvm_flags.h"

#include <errno.h>
#include <stdio.h>
#include <unistd.h>

#include "cli/options.h"

enum { HELP_COLUMN = 34 };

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

static struct error *set_integer(const struct llvm_flag *flag, const char *name, const char *text)
{
    char *end;
    errno = 0;
    i64 value = strtoll(text, &end, 0);
    if (errno || end == text || *end || value < flag->lowest || value > flag->highest)
        return error_usage("%s takes a whole number from %" PRId64 " to %" PRId64 ", not '%s'",
                           name, flag->lowest, flag->highest, text);
    *(i64 *)flag->value = value;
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
        return set_integer(flag, name, text);
    case LLVM_REAL:
        *(double *)flag->value = strtod(text, &end);
        return end == text || *end ? error_usage("%s takes a number, not '%s'", name, text) : NULL;
    case LLVM_CHOICE:
        return options_choose(name, flag->argument, text, strlen(text), flag->value);
    default:
        return set_switch(flag, name, text);
    }
}

static void print_flag(const struct llvm_flag *flag)
{
    if (flag->kind == LLVM_HEADING) {
        printf("\n%s:\n", flag->name);
        return;
    }
    int length = (int)strcspn(flag->name, "|");
    int width = printf("  --%.*s", length, flag->name);
    if (flag->name[length])
        width += printf(", -%s", flag->name + length + 1);
    if (flag->argument)
        width += printf("=%s", flag->argument);
    bool fits = width < HELP_COLUMN;
    printf("%s%*s%s\n", fits ? "" : "\n", HELP_COLUMN - (fits ? width : 0), "", flag->help);
}

static void print_help(const struct command *command, const struct llvm_flag *flags)
{
    printf("usage: perfloom %s %s\n\n%s.\n\n%s", command->name, command->usage, command->summary,
           command->description);
    for (; flags->name; flags++)
        if (flags->help || flags->kind == LLVM_HEADING)
            print_flag(flags);
    printf("\nExamples:\n%s", command->examples);
}

static bool answer_by_itself(const struct command *command, const struct llvm_flag *flags,
                             const char *name)
{
    if (same_text(name, "version"))
        printf("perfloom %s\n", PERFLOOM_VERSION);
    else if (is_one_of(name, strlen(name), "h|help|help-hidden|help-list|help-list-hidden"))
        print_help(command, flags);
    else
        return false;
    return true;
}

struct error *llvm_flags_parse(const struct invocation *invocation, const struct llvm_flag *flags,
                               struct arena *arena, bool *is_done)
{
    for (char **word = invocation->argv + 1; *word; word++) {
        if ((*word)[0] != '-' || !(*word)[1])
            return error_usage("unexpected argument '%s'", *word);
        const char *name = *word + ((*word)[1] == '-' ? 2 : 1);
        if ((*is_done = answer_by_itself(invocation->command, flags, name)))
            return NULL;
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
