#include "report/profile/function_name.h"

#include <ctype.h>

static const char *const v8_prefixes[] = {
    "JS:", "LazyCompile:", "Function:", "InterpretedFunction:", "Script:", "Eval:"};
static const char v8_tiers[] = "~^+*'", python_prefix[] = "py::";
static const char openers[] = "<([", closers[] = ">)]";

/* Of GCC, LLVM, V8's WebAssembly and .NET. All that follows a mark belongs to it. */
static const char *const clone_marks[] = {
    ".isra.",
    ".constprop.",
    ".part.",
    ".lto_priv.",
    ".llvm.",
    ".__uniq.",
    ".cold",
    "-liftoff",
    "-turbofan",
    "[QuickJitted]",
    "[Optimized]",
    "[OptimizedTier1",
    "[InstrumentedTier]",
    "[MinOptJitted]",
};

static struct name_part part_between(const char *start, const char *end)
{
    return (struct name_part){start, (int)(end - start)};
}

/* Steps back over ":LINE:COLUMN". */
static const char *position_start(const char *start, const char *end)
{
    for (int field = 0; field < 2; field++) {
        const char *digits = end;
        while (digits > start && isdigit((u8)digits[-1]))
            digits--;
        if (digits == end || digits == start || digits[-1] != ':')
            break;
        end = digits - 1;
    }
    return end;
}

/* As in the Java method "Cache.coldStart". */
static bool goes_on_as_a_word(const char *text)
{
    return isalpha((u8)*text) || *text == '_' || *text == '(';
}

static const char *clone_mark_start(const char *name)
{
    const char *first = strstr(name, " [clone .");
    if (!first)
        first = name + strlen(name);
    for (size_t i = 0; i < COUNT_OF(clone_marks); i++) {
        const char *mark = strstr(name, clone_marks[i]);
        if (mark && mark > name && mark < first &&
            !goes_on_as_a_word(mark + strlen(clone_marks[i])))
            first = mark;
    }
    return first;
}

static struct function_name split_v8(const char *name)
{
    name += strspn(name, v8_tiers);
    const char *end = name + strlen(name), *position = position_start(name, end);
    /* Both the function's name and the path may hold blanks. */
    const char *blank = strstr(name, " /");
    if (!blank)
        blank = strrchr(name, ' ');
    if (!blank || blank >= position || position == end)
        return (struct function_name){part_between(name, clone_mark_start(name)), {"", 0}, {"", 0}};
    return (struct function_name){part_between(name, blank), part_between(blank + 1, position),
                                  part_between(position, end)};
}

struct function_name function_name_split(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(v8_prefixes); i++)
        if (starts_with(name, v8_prefixes[i]) && name[strlen(v8_prefixes[i])] != ':')
            return split_v8(name + strlen(v8_prefixes[i]));
    if (starts_with(name, python_prefix)) {
        const char *core = name + strlen(python_prefix), *colon = strchr(core, ':');
        if (colon && colon[1] != ':')
            return (struct function_name){
                part_between(core, colon), part_between(colon + 1, strchr(colon, '\0')), {"", 0}};
    }
    return (struct function_name){part_between(name, clone_mark_start(name)), {"", 0}, {"", 0}};
}

/* Takes a last pair of brackets off, with what is in them. */
static bool drop_brackets(struct name_part *part)
{
    const char *kind = part->length ? strchr(closers, part->text[part->length - 1]) : NULL;
    if (!kind)
        return false;
    char close = *kind, open = openers[kind - closers];
    for (int at = part->length - 1, depth = 0; at > 0; at--) {
        depth += (part->text[at] == close) - (part->text[at] == open);
        if (!depth) {
            part->length = at;
            return true;
        }
    }
    return false;
}

/* Brackets that `word` does not have are passed over. */
static bool ends_with_word(struct name_part part, const char *word)
{
    for (size_t left = strlen(word); left > 0;) {
        if (part.length && part.text[part.length - 1] == word[left - 1]) {
            part.length--;
            left--;
        } else if (!drop_brackets(&part)) {
            return false;
        }
    }
    return !part.length || strchr(":. ", part.text[part.length - 1]);
}

bool function_name_answers_to(const char *name, const char *query)
{
    return *query && ends_with_word(function_name_split(name).core, query);
}

void function_name_write_stable(const char *name, struct output *output)
{
    struct function_name parts = function_name_split(name);
    if (parts.core.length || !parts.script.length)
        output_write(output, parts.core.text, (size_t)parts.core.length);
    else
        output_text(output, "(anonymous)");
    if (parts.script.length)
        output_printf(output, " %.*s%.*s", parts.script.length, parts.script.text,
                      parts.position.length, parts.position.text);
}
