#include "formats/jitdump_record.h"

#include "base/clock.h"
#include "base/cursor.h"

#define MAGIC 0x4a695444u
#define V8_PAD 0xdeadbeefu
#define PERFLOOM_MARK 0x4d4f4c50u /* the header's pad, and the type of an unfinished record */
#define EXTENSION_MAGIC "perfloom"

enum { EXTENSION_VERSION = 1, EXTENSION_MAGIC_SIZE = sizeof EXTENSION_MAGIC - 1 };

bool jitdump_has_magic(struct bytes bytes)
{
    struct cursor cursor = cursor_over(bytes, 0);
    u32 magic = cursor_u32(&cursor);
    return magic == MAGIC || magic == __builtin_bswap32(MAGIC);
}

static struct jitdump_header read_header(struct cursor *cursor)
{
    struct jitdump_header header = {0};
    header.version = cursor_u32(cursor);
    header.size = cursor_u32(cursor);
    header.machine = cursor_u32(cursor);
    u32 pad = cursor_u32(cursor);
    header.pid = cursor_u32(cursor);
    header.time = cursor_u64(cursor);
    header.flags = cursor_u64(cursor);
    if (pad == V8_PAD)
        header.producer = JITDUMP_BY_V8;
    else if (pad == PERFLOOM_MARK)
        header.producer = JITDUMP_BY_PERFLOOM;
    return header;
}

struct error *jitdump_reader_start(const char *name, struct bytes bytes,
                                   struct jitdump_reader *reader)
{
    if (bytes.size < JITDUMP_HEADER_SIZE)
        return error_remedy(
            error_new("%s has %zu bytes, less than a jitdump's header", name, bytes.size),
            "let the JIT exit normally, so that it writes what it has buffered");
    if (!jitdump_has_magic(bytes))
        return error_new("%s is not a jitdump: it does not start with the magic number", name);
    struct cursor cursor = cursor_over(bytes, 0);
    if (cursor_u32(&cursor) != MAGIC)
        return error_new("%s is a big-endian jitdump, which is not supported", name);
    struct jitdump_header header = read_header(&cursor);
    bool is_size_sane = header.size >= JITDUMP_HEADER_SIZE && header.size <= bytes.size;
    *reader = (struct jitdump_reader){
        .header = header,
        .bytes = bytes,
        .offset = is_size_sane ? header.size : JITDUMP_HEADER_SIZE,
        .zeros_at = bytes.size,
    };
    return NULL;
}

static void read_load(struct cursor *body, struct jitdump_record *record)
{
    record->pid = cursor_u32(body);
    record->tid = cursor_u32(body);
    record->vma = cursor_u64(body);
    record->address = cursor_u64(body);
    record->code_size = cursor_u64(body);
    record->code_index = cursor_u64(body);
    record->name = cursor_text(body);
    if (!record->address)
        record->address = record->vma;
    /* Like perf, take the code from the end: padding comes before it. */
    if (record->code_size <= cursor_left(body))
        record->payload = (struct bytes){body->end - record->code_size, record->code_size};
}

static void read_move(struct cursor *body, struct jitdump_record *record)
{
    record->pid = cursor_u32(body);
    record->tid = cursor_u32(body);
    record->vma = cursor_u64(body);
    record->old_address = cursor_u64(body);
    record->address = cursor_u64(body);
    record->code_size = cursor_u64(body);
    record->code_index = cursor_u64(body);
}

static void read_extension(struct cursor *body, struct jitdump_record *record)
{
    static const enum jitdump_record_kind kinds[] = {
        JITDUMP_RECORD_UNKNOWN, JITDUMP_RECORD_INLINES,    JITDUMP_RECORD_EH_FRAME,
        JITDUMP_RECORD_UNLOAD,  JITDUMP_RECORD_MOVED_FROM, JITDUMP_RECORD_PIECE_OF,
        JITDUMP_RECORD_EXISTED, JITDUMP_RECORD_PATCH,      JITDUMP_RECORD_DEOPTIMIZE,
    };
    cursor_take(body, EXTENSION_MAGIC_SIZE);
    u16 version = cursor_u16(body);
    u16 kind = cursor_u16(body);
    if (version != EXTENSION_VERSION || kind >= COUNT_OF(kinds)) {
        record->kind = JITDUMP_RECORD_UNKNOWN;
        return;
    }
    record->kind = kinds[kind];
    u32 payload_size = cursor_u32(body);
    record->code_size = cursor_u64(body);
    record->payload = cursor_bytes(body, payload_size);
    struct cursor payload = cursor_over(record->payload, 0);
    if (record->kind == JITDUMP_RECORD_EXISTED)
        record->since = cursor_u64(&payload);
    else if (record->kind == JITDUMP_RECORD_PATCH)
        record->payload = cursor_bytes(&payload, record->code_size);
    else if (record->kind == JITDUMP_RECORD_DEOPTIMIZE)
        record->name = cursor_text(&payload);
    if (payload.failed)
        cursor_fail(body);
}

static void read_debug(struct cursor *body, struct jitdump_record *record)
{
    record->address = cursor_u64(body);
    record->entry_count = cursor_u64(body);
    if (!record->entry_count && cursor_left(body) >= EXTENSION_MAGIC_SIZE &&
        memcmp(body->next, EXTENSION_MAGIC, EXTENSION_MAGIC_SIZE) == 0)
        read_extension(body, record);
    else
        record->payload = cursor_bytes(body, cursor_left(body));
}

static void read_unwind(struct cursor *body, struct jitdump_record *record)
{
    u64 size = cursor_u64(body);
    record->header_size = cursor_u64(body);
    record->mapped_size = cursor_u64(body);
    record->payload = cursor_bytes(body, size);
    if (record->header_size > size)
        cursor_fail(body);
}

/* False if no whole record starts at the offset. */
static bool read_record(struct bytes bytes, u64 offset, struct jitdump_record *record)
{
    struct cursor cursor = cursor_over(bytes, 0);
    cursor_seek(&cursor, offset);
    *record = (struct jitdump_record){.offset = offset};
    record->type = cursor_u32(&cursor);
    record->size = cursor_u32(&cursor);
    record->time = cursor_u64(&cursor);
    struct cursor body = cursor_split(&cursor, record->size - JITDUMP_PREFIX_SIZE);
    if (body.failed)
        return false;
    cursor_fetch_ahead(&cursor, record->size);
    record->kind = record->type <= JITDUMP_RECORD_UNWIND ? record->type : JITDUMP_RECORD_UNKNOWN;
    if (record->type == PERFLOOM_MARK)
        record->kind = JITDUMP_RECORD_CUT;
    else if (record->kind == JITDUMP_RECORD_LOAD)
        read_load(&body, record);
    else if (record->kind == JITDUMP_RECORD_MOVE)
        read_move(&body, record);
    else if (record->kind == JITDUMP_RECORD_DEBUG)
        read_debug(&body, record);
    else if (record->kind == JITDUMP_RECORD_UNWIND)
        read_unwind(&body, record);
    if (body.failed)
        record->kind = JITDUMP_RECORD_MALFORMED;
    return true;
}

struct jitdump_record jitdump_record_at(struct bytes bytes, u64 offset)
{
    struct jitdump_record record;
    if (!read_record(bytes, offset, &record))
        record.kind = JITDUMP_RECORD_CUT;
    return record;
}

/* Machine code and line tables must not pass for records, so this asks more than read_record(). */
static bool is_likely_record(const struct jitdump_reader *reader, u64 offset)
{
    const u64 hour = 3600 * NS_PER_SECOND;
    const u8 *prefix = reader->bytes.data + offset;
    u64 time = load_u64(prefix + 8);
    if (load_u32(prefix) > JITDUMP_RECORD_UNWIND || !time ||
        (reader->last_time && time - reader->last_time + hour > 2 * hour))
        return false;
    struct jitdump_record record;
    if (!read_record(reader->bytes, offset, &record) || record.kind >= JITDUMP_RECORD_UNKNOWN)
        return false;
    if (record.kind == JITDUMP_RECORD_LOAD || record.kind == JITDUMP_RECORD_MOVE)
        return record.pid == reader->header.pid;
    u64 next = offset + record.size;
    return next == reader->bytes.size ||
           (read_record(reader->bytes, next, &record) && record.kind < JITDUMP_RECORD_UNKNOWN);
}

/* Steps over what is no record. False if that is only the zeros of a file grown ahead of use. */
static bool skip_damage(struct jitdump_reader *reader, struct jitdump_record *record)
{
    while (reader->zeros_at > reader->offset && !reader->bytes.data[reader->zeros_at - 1])
        reader->zeros_at--;
    u64 start = reader->offset, end = MAX(start, reader->zeros_at), next = start + 1;
    while (next + JITDUMP_PREFIX_SIZE <= end && !is_likely_record(reader, next))
        next++;
    bool is_hole = next + JITDUMP_PREFIX_SIZE <= end;
    *record = (struct jitdump_record){
        .kind = is_hole ? JITDUMP_RECORD_HOLE : JITDUMP_RECORD_CUT,
        .offset = start,
        .size = (is_hole ? next : end) - start,
    };
    reader->offset = is_hole ? next : reader->bytes.size;
    return end > start;
}

bool jitdump_reader_next(struct jitdump_reader *reader, struct jitdump_record *record)
{
    if (!read_record(reader->bytes, reader->offset, record))
        return skip_damage(reader, record);
    reader->offset += record->size;
    if (record->kind < JITDUMP_RECORD_UNKNOWN)
        reader->last_time = record->time;
    return true;
}

const char *jitdump_record_kind_name(enum jitdump_record_kind kind)
{
    static const char *const names[] = {
        [JITDUMP_RECORD_LOAD] = "load",
        [JITDUMP_RECORD_MOVE] = "move",
        [JITDUMP_RECORD_DEBUG] = "debug",
        [JITDUMP_RECORD_CLOSE] = "close",
        [JITDUMP_RECORD_UNWIND] = "unwind",
        [JITDUMP_RECORD_INLINES] = "inlines",
        [JITDUMP_RECORD_EH_FRAME] = "eh-frame",
        [JITDUMP_RECORD_UNLOAD] = "unload",
        [JITDUMP_RECORD_MOVED_FROM] = "moved-from",
        [JITDUMP_RECORD_PIECE_OF] = "piece-of",
        [JITDUMP_RECORD_EXISTED] = "existed",
        [JITDUMP_RECORD_PATCH] = "patch",
        [JITDUMP_RECORD_DEOPTIMIZE] = "deoptimize",
        [JITDUMP_RECORD_UNKNOWN] = "unknown",
        [JITDUMP_RECORD_MALFORMED] = "malformed",
        [JITDUMP_RECORD_HOLE] = "hole",
        [JITDUMP_RECORD_CUT] = "cut",
    };
    return names[kind];
}
