#include "remote/protocol/packet.h"

#include "base/escape.h"
#include "base/hex.h"

enum { ESCAPE = '}', ESCAPE_FLIP = 0x20, CONTROL_C = 3 };
enum { REPEAT_BIAS = 29, LEAST_REPEATS = ' ' - REPEAT_BIAS, MOST_REPEATS = '~' - REPEAT_BIAS };

static enum packet_event feed_gap(u8 byte)
{
    if (byte == CONTROL_C)
        return PACKET_INTERRUPT;
    if (byte == '-')
        return PACKET_RESEND;
    return byte == '+' ? PACKET_NOTHING : PACKET_NOISE;
}

static void feed_body(struct packet_parser *parser, u8 byte)
{
    if (byte == '#') {
        parser->state = PARSING_SUM_HIGH;
        return;
    }
    parser->sum += byte;
    bool is_escaped = parser->state == PARSING_ESCAPE;
    parser->state = byte == ESCAPE && !is_escaped ? PARSING_ESCAPE : PARSING_BODY;
    if (parser->state == PARSING_ESCAPE)
        return;
    if (parser->size < PACKET_LIMIT)
        parser->body[parser->size] = is_escaped ? byte ^ ESCAPE_FLIP : byte;
    parser->size++;
}

static enum packet_event finish(struct packet_parser *parser, int stated_low)
{
    parser->state = PARSING_GAP;
    if (parser->size > PACKET_LIMIT)
        return PACKET_TOO_LONG;
    bool matches = parser->stated_high == parser->sum >> 4 && stated_low == (parser->sum & 15);
    return matches ? PACKET_RECEIVED : PACKET_DAMAGED;
}

enum packet_event packet_parser_feed(struct packet_parser *parser, u8 byte)
{
    /* No packet holds a `$`, so one that was cut short does not take the next one with it. */
    if (byte == '$') {
        parser->state = PARSING_BODY;
        parser->sum = 0;
        parser->size = 0;
        return PACKET_NOTHING;
    }
    switch (parser->state) {
    case PARSING_GAP:
        return feed_gap(byte);
    case PARSING_SUM_HIGH:
        parser->stated_high = hex_value(byte);
        parser->state = PARSING_SUM_LOW;
        return PACKET_NOTHING;
    case PARSING_SUM_LOW:
        return finish(parser, hex_value(byte));
    default:
        feed_body(parser, byte);
        return PACKET_NOTHING;
    }
}

static void put(struct output *output, u8 byte, u8 *sum)
{
    output_char(output, (char)byte);
    *sum += byte;
}

/* How many of the zeros that come next a `*` can stand for. Its count must not read as `#` or `$`.
 */
static size_t count_repeats(const u8 *next, size_t left)
{
    size_t count = 0;
    while (count < MIN(left, (size_t)MOST_REPEATS) && next[count] == '0')
        count++;
    if (count + REPEAT_BIAS == '#' || count + REPEAT_BIAS == '$')
        return '"' - REPEAT_BIAS;
    return count < LEAST_REPEATS ? 0 : count;
}

void packet_write(struct output *output, struct bytes body)
{
    u8 sum = 0;
    output_char(output, '$');
    for (size_t i = 0; i < body.size; i++) {
        u8 byte = body.data[i];
        size_t repeats = byte == '0' ? count_repeats(body.data + i + 1, body.size - i - 1) : 0;
        if (byte == '$' || byte == '#' || byte == '*' || byte == ESCAPE) {
            put(output, ESCAPE, &sum);
            byte ^= ESCAPE_FLIP;
        }
        put(output, byte, &sum);
        if (repeats) {
            put(output, '*', &sum);
            put(output, (u8)(repeats + REPEAT_BIAS), &sum);
            i += repeats;
        }
    }
    output_char(output, '#');
    field_write_hex(output, &sum, 1);
}

static int peek_digit(const struct cursor *request)
{
    return cursor_left(request) ? hex_value(*request->next) : -1;
}

u64 field_number(struct cursor *request)
{
    u64 value = 0;
    if (peek_digit(request) < 0)
        cursor_fail(request);
    while (peek_digit(request) >= 0) {
        if (value >> 60) {
            cursor_fail(request);
            return 0;
        }
        value = value << 4 | (u64)hex_value(cursor_u8(request));
    }
    return value;
}

bool field_skip(struct cursor *request, const char *text)
{
    size_t length = strlen(text);
    return length <= cursor_left(request) && memcmp(request->next, text, length) == 0 &&
           cursor_take(request, length);
}

void field_expect(struct cursor *request, const char *text)
{
    if (!field_skip(request, text))
        cursor_fail(request);
}

struct cursor field_until(struct cursor *request, char separator)
{
    const u8 *found = memchr(request->next, separator, cursor_left(request));
    struct cursor field =
        cursor_split(request, (u64)((found ? found : request->end) - request->next));
    if (found)
        cursor_take(request, 1);
    return field;
}

bool field_is(struct cursor field, const char *text)
{
    return field_skip(&field, text) && !cursor_left(&field);
}

void field_hex_bytes(struct cursor *request, struct output *bytes)
{
    while (peek_digit(request) >= 0) {
        int high = hex_value(cursor_u8(request)), low = hex_value(cursor_u8(request));
        if (low < 0)
            cursor_fail(request);
        else
            output_char(bytes, (char)(high * 16 + low));
    }
}

struct error *fields_end(const struct cursor *request)
{
    if (!request->failed && !cursor_left(request))
        return NULL;
    return error_new("the packet is malformed at byte %" PRIu64,
                     request->failed ? request->failed_at : cursor_offset(request));
}

void field_write_hex(struct output *output, const void *data, size_t size)
{
    static const char digits[] = "0123456789abcdef";
    for (const u8 *byte = data; size--; byte++)
        output_write(output, (char[]){digits[*byte >> 4], digits[*byte & 15]}, 2);
}

void field_write_hex_text(struct output *output, const char *text)
{
    field_write_hex(output, text, strlen(text));
}

void field_write_xml(struct output *output, const char *text)
{
    AUTO_OUTPUT struct output printable = {0};
    output_escaped(&printable, text, NULL);
    vec_for_each (byte, &printable.buffer) {
        if (strchr("<>&\"", *byte))
            output_printf(output, "&#%d;", *byte);
        else
            output_char(output, (char)*byte);
    }
    if (!output->failure)
        output->failure = printable.failure;
}
