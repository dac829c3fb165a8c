/* Finds thread-local variables for gdb; LLDB does so itself. glibc describes its structures to
 * debuggers in symbols, whose addresses gdb is asked for. */
#include "remote/requests/session.h"

enum { MODULE_ID_FIELD, STATIC_OFFSET_FIELD, SLOT_LIST_FIELD, LINKER_STATE };
static const char *const symbol_names[GLIBC_SYMBOL_COUNT] = {
    [MODULE_ID_FIELD] = "_thread_db_link_map_l_tls_modid",
    [STATIC_OFFSET_FIELD] = "_thread_db_link_map_l_tls_offset",
    [SLOT_LIST_FIELD] = "_thread_db_rtld_global__dl_tls_dtv_slotinfo_list",
    [LINKER_STATE] = "_rtld_global",
};

enum { WORD = 8, ENTRY = 2 * WORD, MOST_SLOT_LISTS = 1 << 12 };
#define NOT_ALLOCATED UINT64_MAX

/* gdb opens with no name, and then answers each question with "ADDRESS:NAME" or ":NAME". */
static struct error *exchange_symbols(struct session *session, struct cursor *request,
                                      struct output *reply)
{
    struct cursor value = field_until(request, ':');
    u64 address = cursor_left(&value) ? field_number(&value) : 0;
    AUTO_OUTPUT struct output name = {0};
    field_hex_bytes(request, &name);
    TRY(fields_end(request));
    size_t next = name.buffer.count ? GLIBC_SYMBOL_COUNT : 0;
    for (size_t i = 0; i < GLIBC_SYMBOL_COUNT; i++) {
        if (name.buffer.count && field_is(cursor_over(output_content(&name), 0), symbol_names[i])) {
            session->glibc_symbols[i] = address;
            next = i + 1;
        }
    }
    if (next == GLIBC_SYMBOL_COUNT || session->client.is_lldb ||
        !debuggee_has_values(session->debuggee))
        return reply_ok(reply);
    output_text(reply, "qSymbol:");
    field_write_hex_text(reply, symbol_names[next]);
    return NULL;
}

static struct error *read_word(struct session *session, u64 address, u64 *word)
{
    if (debuggee_read(session->debuggee, address, word, WORD) == WORD)
        return NULL;
    return error_new("cannot read memory at 0x%" PRIx64, address);
}

/* A field's description is three 32-bit numbers: its width, a count and its offset. */
static struct error *read_field(struct session *session, u64 structure, int field, u64 *value)
{
    u64 count_and_offset;
    TRY(read_word(session, session->glibc_symbols[field] + sizeof(u32), &count_and_offset));
    return read_word(session, structure + (count_and_offset >> 32), value);
}

/* When the module was loaded. Each list is a length, the next list, and an entry for each module.
 */
static struct error *read_generation(struct session *session, u64 module, u64 *generation)
{
    u64 list, length;
    TRY(read_field(session, session->glibc_symbols[LINKER_STATE], SLOT_LIST_FIELD, &list));
    for (int i = 0; i < MOST_SLOT_LISTS; i++, module -= length) {
        TRY(read_word(session, list, &length));
        if (module < length)
            return read_word(session, list + ENTRY * (1 + module), generation);
        TRY(read_word(session, list + WORD, &list));
    }
    return error_new("the dynamic linker's list of modules has no end");
}

/* A thread's vector starts with its generation: an older one may point to another module's block.
 */
static struct error *find_allocated_block(struct session *session, u64 vector, u64 link_map,
                                          u64 *block)
{
    u64 module, loaded = 0, updated;
    TRY(read_field(session, link_map, MODULE_ID_FIELD, &module));
    TRY(read_generation(session, module, &loaded));
    TRY(read_word(session, vector, &updated));
    *block = NOT_ALLOCATED;
    if (module && updated >= loaded)
        TRY(read_word(session, vector + ENTRY * module, block));
    return *block && *block != NOT_ALLOCATED
               ? NULL
               : error_new("the thread has not used that library's variables yet");
}

static struct error *find_block(struct session *session, u64 thread_pointer, u64 link_map,
                                u64 *block)
{
    u64 vector, offset;
    TRY(read_word(session, thread_pointer + WORD, &vector));
    if (!link_map) /* a static program, which is module 1 */
        return read_word(session, vector + ENTRY, block);
    TRY(read_field(session, link_map, STATIC_OFFSET_FIELD, &offset));
    *block = thread_pointer - offset;
    return (i64)offset > 0 ? NULL : find_allocated_block(session, vector, link_map, block);
}

static struct error *locate_variable(struct session *session, struct cursor *request,
                                     struct output *reply)
{
    pid_t tid = session_read_tid(session, request);
    field_expect(request, ",");
    u64 offset = field_number(request);
    field_expect(request, ",");
    u64 link_map = field_number(request), block;
    TRY(fields_end(request));
    TRY(debuggee_need_present(session->debuggee, "find a thread-local variable"));
    SCOPED(register_file_free) struct register_file file = {0};
    TRY(session->debuggee->operations->get_registers(session->debuggee, tid, false, &file));
    TRY(find_block(session, register_file_thread_pointer(&file), link_map, &block));
    output_printf(reply, "%" PRIx64, block + offset);
    return NULL;
}

const struct request thread_local_requests[] = {
    {"qSymbol:", exchange_symbols},
    {"qGetTLSAddr:", locate_variable},
    {0},
};
