/* Words and addresses are read 16 bytes at a time. The newline at the end and the padding replace
 * bounds checks. */
#include "formats/script_parser.h"

#ifdef __aarch64__
#include "formats/aarch64/script_words.h"
#else
#include "formats/x86/script_words.h"
#endif

static inline bool is_separator(char character)
{
    return (u8)character <= ' ';
}

/* Stops at the newline. */
static inline const char *skip_blanks(const char *text)
{
    while (is_separator(*text) && *text != '\n')
        text++;
    return text;
}

/* The same for the wide margins that perf puts before addresses. */
static inline const char *skip_margin(const char *text)
{
    text += *text == '\t';
    return skip_blanks(text + count_spaces(text));
}

static inline bool has_hex_prefix(const char *text)
{
    return memcmp(text, "0x", 2) == 0;
}

/* With the dso field, perf prints each address as 0xADDRESS(PATH), and later ones with a blank. */
static const char *skip_path(const char *text)
{
    if (!text || text[*text == ' '] != '(')
        return text;
    while (*text != '\n' && (text[0] != ')' || (text[1] != '/' && !is_separator(text[1]))))
        text++;
    return text + (*text == ')');
}

/* Returns where the address ends, or NULL. */
static inline const char *read_address(const char *text, u64 *address)
{
    unsigned length = read_hex(text + 2, address);
    if (UNLIKELY(!has_hex_prefix(text) || !length))
        return NULL;
    return text + 2 + length;
}

/* Returns where the record ends, or NULL. */
static const char *read_branch(const char *text, struct branch_record *branch)
{
    text = skip_path(read_address(text, &branch->from));
    text = skip_path(text && *text == '/' ? read_address(text + 1, &branch->to) : NULL);
    return text && (*text == '/' || is_separator(*text)) ? word_end(text) : NULL;
}

static void finish_line(struct script_parser *parser, const char *position)
{
    parser->last_line = parser->next;
    parser->line_count++;
    if (*position != '\n')
        position = memchr(position, '\n', (size_t)(parser->end - position));
    parser->next = position + 1;
}

/* On AMD's processors each record ends with the kind of path that its branch was on. */
static bool tells_paths(const char *start, const char *end)
{
    while (end > start && is_separator(end[-1]))
        end--;
    return end > start && end[-1] == 'H';
}

static u32 read_true_branches(const char *text, struct branch_record *branches, u32 count)
{
    static const char wrong[] = "/SPEC_WRONG_PATH";
    u32 kept = 0;
    for (const char *end; count-- && (end = read_branch(text, &branches[kept]));
         text = skip_blanks(end))
        kept += !memmem(text, (size_t)(end - text), wrong, strlen(wrong));
    return kept;
}

static enum script_item read_branches(struct script_parser *parser, const char *text,
                                      struct script_sample *sample)
{
    const char *start = text;
    u32 count = script_branches_read(&text, sample->branches, SCRIPT_MAX_BRANCHES);
    for (const char *end; count < SCRIPT_MAX_BRANCHES; text = skip_blanks(end)) {
        if (*text == '\n' || !(end = read_branch(text, &sample->branches[count])))
            break;
        count++;
    }
    if (UNLIKELY(tells_paths(start, text)))
        count = read_true_branches(start, sample->branches, count);
    sample->branch_count = count;
    finish_line(parser, text);
    return *text == '\n' ? SCRIPT_SAMPLE : SCRIPT_DAMAGED_SAMPLE;
}

/* Returns where the digits end. More than 19 of them are no number. */
static const char *read_decimal(const char *text, u64 *value)
{
    const char *start = text;
    for (*value = 0; *text >= '0' && *text <= '9' && text - start < 19; text++)
        *value = *value * 10 + (u64)(*text - '0');
    return text;
}

static bool is_hex_word(const char *text, const char *end, u64 *value)
{
    return read_hex(text, value) == end - text;
}

static void note_id(struct script_sample *sample, const char *text, const char *end)
{
    u64 id;
    const char *digits_end = read_decimal(text, &id);
    if (digits_end != text && (digits_end == end || *digits_end == '/') && id < UINT32_MAX &&
        sample->id_count < SCRIPT_MAX_IDS)
        sample->ids[sample->id_count++] = (u32)id;
}

/* Unlike a time or a thread's name that ends in a colon, it is followed by nothing but addresses.
 */
static bool is_event(const char *text, const char *end)
{
    const char *next = skip_blanks(end);
    u64 address;
    return text + strspn(text, "0123456789.") != end - 1 &&
           (*next == '\n' || has_hex_prefix(next) || is_hex_word(next, word_end(next), &address));
}

/* perf's order is COMM PID/TID [CPU] TIME: PERIOD EVENT: IP SYMBOL (DSO), each of them optional.
 * Returns the first branch record or the newline. */
static const char *read_columns(const char *text, struct script_sample *sample)
{
    bool after_label = false, ip_is_certain = false;
    for (size_t index = 0; *text != '\n'; index++) {
        const char *end = word_end(text);
        if (has_hex_prefix(text) && (index == 0 || memchr(text, '/', (size_t)(end - text)) ||
                                     read_branch(text, &(struct branch_record){0})))
            break;
        if (!after_label)
            note_id(sample, text, end);
        u64 value;
        bool is_hex = is_hex_word(text, end, &value);
        sample->has_columns |= index > 0 || !is_hex;
        if (end[-1] == ':' && !ip_is_certain) {
            after_label = true;
            sample->event = (struct bytes){(const u8 *)text,
                                           is_event(text, end) ? (size_t)(end - 1 - text) : 0};
            sample->has_ip = false;
        } else if (is_hex && !ip_is_certain) {
            sample->has_ip = true;
            sample->ip = value;
            /* A period is followed by its event. What follows an address may look like one. */
            ip_is_certain = after_label && word_end(skip_blanks(end))[-1] != ':';
        }
        text = skip_blanks(end);
    }
    return text;
}

static void start_sample(struct script_sample *sample)
{
    sample->weight = 1;
    sample->event.size = 0;
    sample->has_ip = sample->has_columns = false;
    sample->id_count = sample->frame_count = sample->branch_count = 0;
}

static bool read_count_line(struct script_parser *parser, struct script_sample *sample)
{
    u64 count;
    const char *end = read_decimal(parser->next, &count);
    if (end == parser->next || *skip_blanks(end) != '\n')
        return false;
    sample->weight = count;
    finish_line(parser, end);
    return true;
}

/* A frame is an address alone on a line. After perf's tab, a symbol may follow. */
static void read_frames(struct script_parser *parser, struct script_sample *sample)
{
    while (parser->next < parser->end) {
        const char *text = skip_margin(parser->next);
        u64 address;
        const char *end = text + read_hex(text, &address);
        if (end == text || !is_separator(*end))
            return;
        const char *rest = skip_blanks(end);
        if (*rest != '\n' && (*parser->next != '\t' || has_hex_prefix(rest)))
            return;
        if (sample->frame_count < SCRIPT_MAX_FRAMES)
            sample->frames[sample->frame_count++] = address;
        finish_line(parser, rest);
    }
}

static bool at_bare_branches(const struct script_parser *parser)
{
    return parser->next < parser->end && has_hex_prefix(skip_blanks(parser->next));
}

/* Reads a call stack and the branch records after it, if this is one. Without perf's tab and
 * without branch records, such lines are samples of one address each, up to `plain_end`. */
static bool read_stack(struct script_parser *parser, struct script_sample *sample)
{
    if (parser->next < parser->plain_end)
        return false;
    struct script_parser ahead = *parser;
    read_frames(&ahead, sample);
    if (sample->frame_count && (*parser->next == '\t' || at_bare_branches(&ahead))) {
        *parser = ahead;
        sample->has_ip = true;
        sample->ip = sample->frames[0];
        return true;
    }
    sample->frame_count = 0;
    parser->plain_end = ahead.next;
    return false;
}

static enum script_item finish_stack(struct script_parser *parser, struct script_sample *sample)
{
    if (!at_bare_branches(parser))
        return SCRIPT_SAMPLE;
    return read_branches(parser, skip_blanks(parser->next), sample);
}

static bool skip_empty_line(struct script_parser *parser)
{
    const char *text = skip_margin(parser->next);
    bool is_comment = *parser->next == '#' || *parser->next == ';' || memcmp(text, "//", 2) == 0;
    if (*text != '\n' && !is_comment)
        return false;
    finish_line(parser, text);
    return true;
}

/* A short cut for the commonest line: an address and branch records. Returns those, or NULL. */
static const char *after_plain_ip(const char *line, struct script_sample *sample)
{
    const char *text = skip_margin(line), *end = text + read_hex(text, &sample->ip);
    sample->has_ip = true;
    return *end == ' ' && has_hex_prefix(text = skip_blanks(end)) ? text : NULL;
}

enum script_item script_parser_next(struct script_parser *parser, struct script_sample *sample)
{
    start_sample(sample);
    const char *branches = parser->next < parser->end ? after_plain_ip(parser->next, sample) : NULL;
    if (LIKELY(branches))
        return read_branches(parser, branches, sample);
    do {
        start_sample(sample);
        if (parser->next < parser->end)
            read_count_line(parser, sample);
        if (parser->next == parser->end)
            return SCRIPT_END;
    } while (skip_empty_line(parser));
    if (read_stack(parser, sample))
        return finish_stack(parser, sample);

    const char *text = read_columns(skip_margin(parser->next), sample);
    if (*text != '\n')
        return read_branches(parser, text, sample);
    finish_line(parser, text);
    if (sample->has_columns && parser->next < parser->end && *parser->next == '\t' &&
        read_stack(parser, sample))
        return finish_stack(parser, sample);
    return sample->has_ip ? SCRIPT_SAMPLE : SCRIPT_UNKNOWN_LINE;
}

size_t script_whole_samples(const char *text, size_t size)
{
    const char *last = memrchr(text, '\n', size);
    for (const char *end = last, *before; end; end = before) {
        before = memrchr(text, '\n', (size_t)(end - text));
        const char *line = before ? before + 1 : text;
        if (skip_blanks(line) == end ||
            (*line != '\t' && memmem(line, (size_t)(end - line), "/0x", 3)))
            return (size_t)(end + 1 - text);
    }
    return last ? (size_t)(last + 1 - text) : 0;
}
