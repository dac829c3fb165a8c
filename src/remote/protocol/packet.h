/* The gdb-remote wire format: `$body#checksum`, and the hexadecimal fields of a body. */
#pragma once

#include "base/cursor.h"
#include "base/output.h"

/* The longest body that is accepted. Clients are told, and docs/debugging.md states it. */
enum { PACKET_LIMIT = 128 * 1024 };

enum packet_event {
    PACKET_NOTHING,
    PACKET_RECEIVED,  /* `body` holds it, with its escapes resolved */
    PACKET_DAMAGED,   /* its checksum is wrong */
    PACKET_TOO_LONG,  /* it was read to its end and dropped */
    PACKET_INTERRUPT, /* Ctrl-C */
    PACKET_RESEND,    /* the client wants the last packet again */
    PACKET_NOISE,     /* a byte that belongs to no packet */
};

/* All zeros is a parser between packets. */
struct packet_parser {
    enum { PARSING_GAP, PARSING_BODY, PARSING_ESCAPE, PARSING_SUM_HIGH, PARSING_SUM_LOW } state;
    u8 sum;
    int stated_high;
    size_t size;
    u8 body[PACKET_LIMIT];
};

enum packet_event packet_parser_feed(struct packet_parser *parser, u8 byte);
/* Writes a whole packet: escapes what must be, and shortens runs of zeros, as only a server may. */
void packet_write(struct output *output, struct bytes body);

/* Reading fields. A field that is not there marks the cursor. */

u64 field_number(struct cursor *request);
/* Steps over `text` if it comes next. */
bool field_skip(struct cursor *request, const char *text);
void field_expect(struct cursor *request, const char *text);
/* Up to the next `separator`, which it steps over, or to the end. */
struct cursor field_until(struct cursor *request, char separator);
bool field_is(struct cursor field, const char *text);
/* Appends the bytes that pairs of hexadecimal digits stand for, up to any other character. */
void field_hex_bytes(struct cursor *request, struct output *bytes);
/* NULL if every field was there and nothing is left. */
MUST_CHECK struct error *fields_end(const struct cursor *request);

void field_write_hex(struct output *output, const void *data, size_t size);
void field_write_hex_text(struct output *output, const char *text);
/* Text for an XML attribute in double quotes. */
void field_write_xml(struct output *output, const char *text);
