#include "cli/options.h"

#include <ctype.h>
#include <errno.h>
#include <stdio.h>

enum { LONGEST_WORD = 80, HELP_COLUMN = 30 };

#define for_each_option(option, tables)                                                            \
    for (const struct option_spec *const *table = (tables); *table; table++)                       \
        for (const struct option_spec *option = *table; option->name; option++)

struct parser {
    const struct option_spec *const *tables;
    char **next;
};

static size_t edit_distance(const char *a, const char *b)
{
    size_t row[LONGEST_WORD + 1], length = strnlen(b, LONGEST_WORD);
    for (size_t j = 0; j <= length; j++)
        row[j] = j;
    for (; *a; a++) {
        size_t diagonal = row[0]++;
        for (size_t j = 1; j <= length; j++) {
            size_t replaced = diagonal + (*a != b[j - 1]), moved = MIN(row[j], row[j - 1]) + 1;
            diagonal = row[j];
            row[j] = MIN(replaced, moved);
        }
    }
    return row[length];
}

void suggestion_consider(struct suggestion *suggestion, const char *known)
{
    const char *typed = suggestion->typed;
    size_t length = strlen(typed);
    size_t distance = length >= 3 && starts_with(known, typed) ? 1 : edit_distance(typed, known);
    if (distance <= 1 + length / 4 && (!suggestion->best || distance < suggestion->distance))
        *suggestion = (struct suggestion){typed, known, distance};
}

struct error *options_choose(const char *what, const char *choices, const char *word,
                             size_t word_length, int *position)
{
    const char *choice = choices;
    for (int i = 0; *choice; i++) {
        size_t length = strcspn(choice, "|");
        if (length == word_length && memcmp(choice, word, length) == 0) {
            *position = i;
            return NULL;
        }
        choice += length + (choice[length] == '|');
    }
    return error_remedy(error_usage("%s cannot be '%.*s'", what, (int)word_length, word),
                        "choose from %s", choices);
}

static struct error *parse_number(const struct option_spec *option, const char *text)
{
    char *end;
    errno = 0;
    u64 value = strtoull(text, &end, 10);
    const char *units = "KMG", *unit = *end ? strchr(units, toupper((u8)*end)) : NULL;
    if (unit && option->kind == OPTION_SIZE) {
        if (__builtin_mul_overflow(value, 1ULL << (10 * (unit - units + 1)), &value))
            errno = ERANGE;
        end++;
    }
    if (!isdigit((u8)*text) || *end || errno)
        return error_usage(
            "--%s takes %s, not '%s'", option->name,
            option->kind == OPTION_SIZE ? "a size such as 64K or 8M" : "a whole number", text);
    *(u64 *)option->value = value;
    return NULL;
}

static struct error *split_words(struct option_words *words, const char *text)
{
    char *rest;
    TRY_ALLOC(rest = arena_text(&words->arena, text));
    TRY(vec_push(&words->words, rest));
    /* A comma in brackets is part of a name, such as map<int, int>::find. */
    for (size_t depth = 0; *rest; rest++) {
        depth += *rest == '<' || *rest == '(';
        depth -= depth && (*rest == '>' || *rest == ')');
        if (*rest == ',' && !depth) {
            *rest = '\0';
            TRY(vec_push(&words->words, rest + 1));
        }
    }
    return NULL;
}

void option_words_free(struct option_words *words)
{
    vec_free(&words->words);
    arena_free(&words->arena);
}

/* `text` is NULL when the value is the next word. */
static struct error *set_value(struct parser *parser, const struct option_spec *option,
                               const char *text)
{
    if (!text && !*parser->next)
        return error_usage("--%s needs a value: %s", option->name, option->argument);
    if (!text)
        text = *parser->next++;
    if (option->kind == OPTION_TEXT) {
        *(const char **)option->value = text;
        return NULL;
    }
    if (option->kind == OPTION_LIST)
        return vec_push((text_vec *)option->value, text);
    if (option->kind == OPTION_WORDS)
        return split_words(option->value, text);
    if (option->kind != OPTION_CHOICE)
        return parse_number(option, text);
    char flag[LONGEST_WORD];
    snprintf(flag, sizeof flag, "--%s", option->name);
    return options_choose(flag, option->argument, text, strlen(text), option->value);
}

static struct error *parse_long(struct parser *parser, const char *word)
{
    const char *equals = strchr(word, '=');
    char name[LONGEST_WORD];
    snprintf(name, sizeof name, "%.*s", (int)strcspn(word, "="), word);
    struct suggestion suggestion = {.typed = name};
    for_each_option (option, parser->tables) {
        bool matches = same_text(name, option->name);
        bool negates = starts_with(name, "no-") && same_text(name + strlen("no-"), option->name);
        if (option->kind == OPTION_FLAG && (matches || negates)) {
            *(bool *)option->value = matches;
            return equals ? error_usage("--%s takes no value", name) : NULL;
        }
        if (matches)
            return set_value(parser, option, equals ? equals + 1 : NULL);
        suggestion_consider(&suggestion, option->name);
    }
    struct error *error = error_usage("unknown flag --%s", name);
    return suggestion.best ? error_remedy(error, "did you mean --%s?", suggestion.best) : error;
}

static const struct option_spec *find_letter(const struct parser *parser, char letter)
{
    for_each_option (option, parser->tables)
        if (option->letter == letter)
            return option;
    return NULL;
}

static struct error *parse_letters(struct parser *parser, const char *letters)
{
    for (; *letters; letters++) {
        const struct option_spec *option = find_letter(parser, *letters);
        if (!option)
            return error_usage("unknown flag -%c", *letters);
        if (option->kind != OPTION_FLAG)
            return set_value(parser, option, letters[1] ? letters + 1 : NULL);
        *(bool *)option->value = true;
    }
    return NULL;
}

static void print_option(const struct option_spec *option)
{
    int width = option->letter ? printf("  -%c, ", option->letter) : printf("      ");
    width += printf("--%s", option->name);
    if (option->argument)
        width += printf(" %s", option->argument);
    if (width >= HELP_COLUMN) {
        putchar('\n');
        width = 0;
    }
    printf("%*s%s\n", HELP_COLUMN - width, "", option->help);
}

static void print_help(const struct command *command, const struct option_spec *const *tables)
{
    printf("usage: perfloom %s %s\n\n%s.\n", command->name, command->usage, command->summary);
    if (command->description)
        printf("\n%s", command->description);
    printf("\nFlags:\n");
    for_each_option (option, tables)
        if (option->help)
            print_option(option);
    printf("\nExamples:\n%s", command->examples);
}

struct error *options_parse(struct invocation *invocation, const struct option_spec *const *tables,
                            enum operand_rule rule, struct operands *operands)
{
    struct parser parser = {tables, invocation->argv + 1};
    *operands = (struct operands){.items = parser.next};
    bool flags_ended = false;
    while (*parser.next) {
        char *word = *parser.next++;
        if (flags_ended || word[0] != '-' || !word[1]) {
            if (rule == OPERANDS_NONE)
                return error_usage("unexpected argument '%s'", word);
            operands->items[operands->count++] = word;
            flags_ended |= rule == OPERANDS_COMMAND;
        } else if (same_text(word, "--")) {
            flags_ended = true;
        } else if (same_text(word, "--help") || same_text(word, "-h")) {
            print_help(invocation->command, tables);
            operands->helped = true;
            return NULL;
        } else {
            TRY(word[1] == '-' ? parse_long(&parser, word + 2) : parse_letters(&parser, word + 1));
        }
    }
    operands->items[operands->count] = NULL;
    return NULL;
}
