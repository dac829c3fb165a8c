/* The documents about a process that a debugger reads with qXfer. */
#include <stdio.h>

#include "base/file.h"
#include "remote/requests/session.h"

static struct error *write_features(struct session *session, struct cursor annex,
                                    struct output *document)
{
    if (!field_is(annex, "target.xml"))
        return error_new("the only description is target.xml");
    register_layout_describe(&session->debuggee->layout, document);
    return NULL;
}

static struct error *write_auxv(struct session *session, struct cursor annex,
                                struct output *document)
{
    (void)annex;
    if (session->debuggee->saved) {
        saved_write_auxv(session->debuggee->saved, document);
        return NULL;
    }
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/auxv", session->debuggee->live_stop.tid);
    SCOPED(file_view_close) struct file_view view = {0};
    TRY(file_view_open(path, &view));
    output_write(document, view.bytes.data, view.bytes.size);
    return NULL;
}

static struct error *write_program_path(struct session *session, struct cursor annex,
                                        struct output *document)
{
    (void)annex;
    if (session->debuggee->saved) {
        output_text(document, session->debuggee->saved->program->mapped.path);
        return NULL;
    }
    return live_write_program_path(session->debuggee->live, document);
}

static struct error *write_libraries(struct session *session, struct cursor annex,
                                     struct output *document)
{
    (void)annex;
    if (!session->debuggee->saved)
        return error_new("the libraries of a live process are listed in its memory");
    saved_write_libraries(session->debuggee->saved, document);
    return NULL;
}

static struct error *write_threads(struct session *session, struct cursor annex,
                                   struct output *document)
{
    (void)annex;
    AUTO_VEC u32_vec tids = {0};
    TRY(debuggee_threads(session->debuggee, &tids));
    output_text(document, "<threads>");
    vec_for_each (tid, &tids) {
        char name[THREAD_NAME_SIZE];
        debuggee_thread_name(session->debuggee, (pid_t)*tid, name);
        output_text(document, "<thread id=\"");
        session_write_tid(session, (pid_t)*tid, document);
        output_text(document, "\" name=\"");
        field_write_xml(document, name);
        output_text(document, "\"/>");
    }
    output_text(document, "</threads>");
    return NULL;
}

static struct error *write_siginfo(struct session *session, struct cursor annex,
                                   struct output *document)
{
    (void)annex;
    TRY(debuggee_need_present(session->debuggee, "read a signal's details"));
    struct tracee *tracee;
    TRY(live_tracee(session->debuggee->live, session_chosen_tid(session), &tracee));
    siginfo_t info;
    TRY(tracee_get_siginfo(tracee, &info));
    output_write(document, &info, sizeof info);
    return NULL;
}

static struct error *read_document(struct session *session, struct cursor *request,
                                   struct output *reply)
{
    static const struct {
        const char *name;
        document_writer *write;
    } documents[] = {
        {"features:read:", write_features},      {"auxv:read:", write_auxv},
        {"exec-file:read:", write_program_path}, {"libraries-svr4:read:", write_libraries},
        {"threads:read:", write_threads},        {"siginfo:read:", write_siginfo},
    };
    for (size_t i = 0; i < COUNT_OF(documents); i++)
        if (field_skip(request, documents[i].name))
            return session_transfer(session, request, documents[i].write, reply);
    return NULL;
}

const struct request document_requests[] = {{"qXfer:", read_document}, {0}};
