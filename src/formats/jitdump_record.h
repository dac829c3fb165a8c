/* The records of a jitdump, one by one and as they lie in the file. docs/jitdump-extension.md
 * describes the ones that libperfloom-jit adds. Everything here borrows the file's bytes. */
#pragma once

#include "base/error.h"

enum {
    JITDUMP_HEADER_SIZE = 40,
    JITDUMP_PREFIX_SIZE = 16,
    JITDUMP_FLAG_TSC = 1, /* times count processor cycles; the only flag that is defined */
};

/* Known by the header's pad. */
enum jitdump_producer { JITDUMP_BY_UNKNOWN, JITDUMP_BY_V8, JITDUMP_BY_PERFLOOM };

struct jitdump_header {
    u32 version, size, machine, pid;
    u64 time, flags; /* V8's time is of another clock than its records' */
    enum jitdump_producer producer;
};

enum jitdump_record_kind {
    JITDUMP_RECORD_LOAD,
    JITDUMP_RECORD_MOVE,
    JITDUMP_RECORD_DEBUG,
    JITDUMP_RECORD_CLOSE,
    JITDUMP_RECORD_UNWIND,
    /* The extension; other readers see debug records without entries. */
    JITDUMP_RECORD_INLINES,
    JITDUMP_RECORD_EH_FRAME,
    JITDUMP_RECORD_UNLOAD,
    JITDUMP_RECORD_MOVED_FROM,
    JITDUMP_RECORD_PIECE_OF,
    JITDUMP_RECORD_EXISTED,
    JITDUMP_RECORD_PATCH,
    JITDUMP_RECORD_DEOPTIMIZE,
    /* What cannot be used. */
    JITDUMP_RECORD_UNKNOWN,   /* of another type, or of a later version of the extension */
    JITDUMP_RECORD_MALFORMED, /* too short for its type */
    JITDUMP_RECORD_HOLE,      /* bytes that are no record, with records after them */
    JITDUMP_RECORD_CUT,       /* a record that was never finished; a tail of zeros is not one */
};

/* A field that the kind does not have is zero. */
struct jitdump_record {
    enum jitdump_record_kind kind;
    u32 type; /* as stored */
    u64 offset, size, time;
    u64 address, code_size;
    u64 vma, code_index; /* LOAD and MOVE */
    u32 pid, tid;
    const char *name;             /* LOAD; the reason of a DEOPTIMIZE */
    u64 old_address;              /* MOVE */
    u64 since;                    /* EXISTED; 0 when unknown */
    u64 entry_count;              /* DEBUG */
    u64 header_size, mapped_size; /* UNWIND */
    struct bytes payload;         /* the code (empty if left out), entries or unwind data */
};

struct jitdump_reader {
    struct jitdump_header header;
    struct bytes bytes;
    u64 offset, last_time;
    u64 zeros_at; /* all from here on is known to be zero */
};

/* Whether the bytes start with the magic number, in either byte order. */
bool jitdump_has_magic(struct bytes bytes);
/* `name` is for messages. */
MUST_CHECK struct error *jitdump_reader_start(const char *name, struct bytes bytes,
                                              struct jitdump_reader *reader);
/* False at the end. Unlike perf, it goes on after a hole or a record without payload. */
bool jitdump_reader_next(struct jitdump_reader *reader, struct jitdump_record *record);

/* Decodes a record that a reader has given before. */
struct jitdump_record jitdump_record_at(struct bytes bytes, u64 offset);
/* "load", "debug" and so on. */
const char *jitdump_record_kind_name(enum jitdump_record_kind kind);
