#include "remote/requests/session.h"

#include "base/escape.h"
#include "base/file.h"

static const struct request *const tables[] = {
    state_requests,    run_requests,  query_requests,   gdb_trace_requests,    lldb_trace_requests,
    document_requests, file_requests, monitor_requests, thread_local_requests,
};

static pid_t read_id(struct cursor *request)
{
    if (field_skip(request, "-1"))
        return EVERY_THREAD;
    u64 id = field_number(request);
    if (id > INT32_MAX && id != UINT64_MAX)
        cursor_fail(request);
    return id > INT32_MAX ? EVERY_THREAD : (pid_t)id;
}

pid_t session_read_tid(const struct session *session, struct cursor *request)
{
    if (!field_skip(request, "p"))
        return read_id(request);
    pid_t pid = read_id(request);
    if (pid > 0 && pid != session->debuggee->pid)
        cursor_fail(request);
    return field_skip(request, ".") ? read_id(request) : EVERY_THREAD;
}

void session_write_tid(const struct session *session, pid_t tid, struct output *reply)
{
    if (session->client.names_processes)
        output_printf(reply, "p%x.", session->debuggee->pid);
    output_printf(reply, "%x", tid);
}

pid_t session_chosen_tid(const struct session *session)
{
    return session->chosen_tid > 0 ? session->chosen_tid : session->debuggee->stop.tid;
}

static void write_error_text(const struct error *error, struct output *text)
{
    output_escaped(text, error_message(error), NULL);
    if (error_remedy_text(error)) {
        output_text(text, "; ");
        output_escaped(text, error_remedy_text(error), NULL);
    }
}

void session_print_error(struct session *session, const struct error *error)
{
    AUTO_OUTPUT struct output text = {0};
    output_text(&text, "error: ");
    write_error_text(error, &text);
    output_char(&text, '\n');
    connection_print(session->connection, output_content(&text));
}

struct error *session_transfer(struct session *session, struct cursor *request,
                               document_writer *write, struct output *reply)
{
    struct cursor annex = field_until(request, ':');
    u64 offset = field_number(request);
    field_expect(request, ",");
    u64 length = field_number(request);
    TRY(fields_end(request));
    if (!offset) {
        output_close(&session->document);
        session->document = (struct output){0};
        TRY(write(session, annex, &session->document));
    }
    TRY(output_check(&session->document));
    struct cursor rest = cursor_over(output_content(&session->document), 0);
    cursor_take(&rest, offset);
    struct bytes part = cursor_bytes(&rest, MIN(length, cursor_left(&rest)));
    output_char(reply, cursor_left(&rest) ? 'm' : 'l');
    output_write(reply, part.data, part.size);
    return NULL;
}

static const struct request *find_request(struct cursor *packet)
{
    for (size_t i = 0; i < COUNT_OF(tables); i++) {
        for (const struct request *row = tables[i]; row->name; row++) {
            size_t length = strcspn(row->name, "$"), size = cursor_left(packet);
            bool fits = row->name[length] ? size == length : size >= length;
            if (fits && memcmp(packet->next, row->name, length) == 0) {
                cursor_take(packet, length);
                return row;
            }
        }
    }
    return NULL;
}

/* gdb takes text in an error only from the requests for traces. */
static void write_error(const struct session *session, const struct request *row,
                        const struct error *error, struct output *reply)
{
    AUTO_OUTPUT struct output text = {0};
    write_error_text(error, &text);
    if (session->client.reads_error_text) {
        output_text(reply, "E01;");
        field_write_hex(reply, text.buffer.items, text.buffer.count);
    } else if (strstr(row->name, "btrace")) {
        output_text(reply, "E.");
        output_write(reply, text.buffer.items, text.buffer.count);
    } else {
        output_text(reply, "E01");
    }
}

static void answer(struct session *session, struct bytes packet)
{
    struct cursor request = cursor_over(packet, 0);
    const struct request *row = find_request(&request);
    AUTO_OUTPUT struct output reply = {0}, refusal = {0};
    OWNED(error) error = row ? row->handle(session, &request, &reply) : NULL;
    error = error_first(error, output_check(&reply));
    if (error)
        write_error(session, row, error, &refusal);
    connection_send(session->connection, output_content(error ? &refusal : &reply));
}

void session_serve(struct debuggee *debuggee, struct connection *connection)
{
    struct session session = {
        .debuggee = debuggee, .connection = connection, .ring_size = RING_SIZE_USUAL};
    for (struct bytes packet; !session.is_over && connection_receive(connection, &packet);) {
        answer(&session, packet);
        session.is_over |= debuggee->live && debuggee->live->is_over;
    }
    vec_for_each (fd, &session.files)
        fd_close(fd);
    vec_free(&session.files);
    map_free(&session.gdb_traces);
    output_close(&session.document);
}
