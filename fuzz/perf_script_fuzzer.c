/* perf script text: the parsers alone, in buffers with no slack, and then all of profgen. */
#include "conversion.h"
#include "formats/script_event.h"
#include "formats/script_parser.h"

static void parse_samples(struct bytes bytes)
{
    AUTO_FREE char *text = calloc(1, bytes.size + 1 + SCRIPT_PADDING);
    AUTO_FREE struct script_sample *sample = malloc(sizeof *sample);
    REQUIRE(text && sample);
    memcpy(text, bytes.data, bytes.size);
    REQUIRE(script_whole_samples(text, bytes.size) <= bytes.size);
    text[bytes.size] = '\n';
    struct script_parser parser = {.next = text, .end = text + bytes.size + 1, .plain_end = text};
    for (const char *before = text; script_parser_next(&parser, sample) != SCRIPT_END;) {
        REQUIRE(parser.next > before && parser.next <= parser.end);
        before = parser.next;
    }
    u64 line_count = 0;
    for (const char *next = text; next < parser.end; next++)
        line_count += *next == '\n';
    REQUIRE(parser.line_count == line_count);
}

static void parse_events(struct bytes bytes)
{
    const char *next = (const char *)bytes.data, *end = next + bytes.size;
    while ((next = script_event_find(next, end))) {
        const char *newline = memchr(next, '\n', (size_t)(end - next));
        size_t length = (size_t)((newline ? newline : end) - next);
        AUTO_FREE char *line = strndup(next, length);
        REQUIRE(line);
        struct script_event event = script_event_parse(line);
        if (event.kind == SCRIPT_EVENT_MMAP)
            fuzz_touch_text(event.mmap.path);
        next += length;
    }
}

int LLVMFuzzerTestOneInput(const u8 *data, size_t size)
{
    struct bytes bytes = {data, size};
    parse_samples(bytes);
    parse_events(bytes);
    bool names_probes = memmem(data, size, "/probes", strlen("/probes"));
    convert_bytes(names_probes ? SUBJECT_WITH_PROBES : SUBJECT_WITH_LINES, FROM_SAMPLES, bytes);
    return 0;
}
