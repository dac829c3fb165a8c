/* Feeds perf script text to collectors on several threads. A thread takes the next chunk under a
 * lock and parses its samples outside it. The few lines that change mappings are parsed under the
 * lock, in order, and queued for every thread, so that each sees the processes as they were. */
#include "pgo/samples/script_reader.h"

#include <pthread.h>
#include <sched.h>
#include <stdio.h>

#include "base/background.h"
#include "base/text_form.h"
#include "formats/script_event.h"
#include "pgo/samples/event_choice.h"

/* A chunk stays in the processor's cache between reading and parsing. */
enum { CHUNK_SIZE = 256 * 1024, EXCERPT_SIZE = 60, MAX_LISTED_LINES = 100, EVENT_NAME_SIZE = 256 };

struct queued_event {
    struct load_event event;
    u32 line_start, line_end; /* in the chunk that it came from */
    bool is_damaged;
};
typedef VEC(struct queued_event) event_queue;

struct bad_line {
    size_t chunk;
    u64 line; /* within the chunk, from 1 */
    char excerpt[EXCERPT_SIZE + 1];
};

struct worker {
    struct script_reader *shared;
    struct collector *collector;
    pthread_t thread;
    struct error *error;
    event_queue from_others; /* under the lock */
    event_queue earlier, own;
    size_t chunk, size;
    u64 line_count;
    u64 bad_line_count;
    char other_event[EVENT_NAME_SIZE]; /* one whose samples it left out, or "" */
    VEC(struct bad_line) bad_lines;
    char text[CHUNK_SIZE + 1 + SCRIPT_PADDING];
};

struct script_reader {
    struct sample_reader *reader;
    struct byte_stream *input;
    struct worker *workers;
    size_t worker_count;
    bool has_columns; /* the first sample with branch records has */
    /* Of that sample, or until it comes of the first of all; "" if that has no event. */
    char first_event[EVENT_NAME_SIZE];

    pthread_mutex_t lock;
    bool is_done;
    u64 offset;          /* of the next chunk */
    u64_vec line_counts; /* for each chunk */
    u8_vec left_over;    /* the start of the next chunk */
    u8_vec line;
};

static struct error *check_start(const struct script_reader *shared, char *chunk, size_t *size)
{
    struct bytes text = {(const u8 *)chunk, *size};
    TRY(text_form_accept(byte_stream_name(shared->input), &text));
    memmove(chunk, text.data, *size = text.size);
    return NULL;
}

static struct error *fill_chunk(struct script_reader *shared, struct worker *worker)
{
    size_t kept = shared->left_over.count, size;
    if (kept)
        memcpy(worker->text, shared->left_over.items, kept);
    TRY(byte_stream_read(shared->input, worker->text + kept, CHUNK_SIZE - kept, &size));
    size += kept;
    shared->is_done = size < CHUNK_SIZE;
    if (!worker->chunk)
        TRY(check_start(shared, worker->text, &size));
    worker->size = shared->is_done ? size : script_whole_samples(worker->text, size);
    if (size && !worker->size)
        return error_remedy(error_new("%s: the line at offset %" PRIu64 " is longer than %d KiB",
                                      byte_stream_name(shared->input), shared->offset,
                                      CHUNK_SIZE / 1024),
                            "pass a perf.data, or the output of perf script");
    shared->offset += worker->size;
    shared->left_over.count = 0;
    TRY(vec_append(&shared->left_over, worker->text + worker->size, size - worker->size));
    if (worker->size && worker->text[worker->size - 1] != '\n')
        worker->text[worker->size++] = '\n';
    return NULL;
}

static struct error *parse_event(struct script_reader *shared, const char *text, const char *end,
                                 struct queued_event *queued)
{
    shared->line.count = 0;
    TRY(vec_append(&shared->line, text, (size_t)(end - text) - (end[-1] == '\r')));
    TRY(vec_push(&shared->line, 0));
    struct script_event event = script_event_parse((const char *)shared->line.items);
    queued->is_damaged = event.kind == SCRIPT_EVENT_DAMAGED;
    if (event.kind == SCRIPT_EVENT_MMAP)
        return load_matcher_match(&shared->reader->matcher, &event.mmap, &queued->event);
    if (event.kind == SCRIPT_EVENT_COMM)
        queued->event = load_event_of_comm(&event.comm);
    else if (event.kind == SCRIPT_EVENT_FORK)
        queued->event = load_event_of_fork(&event.task);
    return NULL;
}

static struct error *queue_events(struct script_reader *shared, struct worker *worker)
{
    const char *text = worker->text, *end = text + worker->size;
    for (const char *found = text; (found = script_event_find(found, end));) {
        const char *before = memrchr(text, '\n', (size_t)(found - text));
        const char *newline = memchr(found, '\n', (size_t)(end - found));
        struct queued_event queued = {.line_start = before ? (u32)(before + 1 - text) : 0,
                                      .line_end = (u32)(newline + 1 - text)};
        if (text[queued.line_start] != '#')
            TRY(parse_event(shared, found, newline, &queued));
        TRY(vec_push(&worker->own, queued));
        for (size_t i = 0; queued.event.kind != LOAD_NOTHING && i < shared->worker_count; i++)
            if (&shared->workers[i] != worker)
                TRY(vec_push(&shared->workers[i].from_others, queued));
        found = newline;
    }
    return NULL;
}

/* Leaves the size at 0 at the end of the input. */
static struct error *take_chunk(struct script_reader *shared, struct worker *worker)
{
    if (worker->size)
        shared->line_counts.items[worker->chunk] = worker->line_count;
    worker->size = worker->line_count = worker->own.count = 0;
    if (shared->is_done)
        return NULL;
    event_queue empty = {worker->earlier.items, 0, worker->earlier.capacity};
    worker->earlier = worker->from_others;
    worker->from_others = empty;
    worker->chunk = shared->line_counts.count;
    TRY(vec_push(&shared->line_counts, 0));
    TRY(fill_chunk(shared, worker));
    return queue_events(shared, worker);
}

static struct error *note_bad_line(struct worker *worker, const char *text, u64 line)
{
    if (worker->bad_line_count++ >= MAX_LISTED_LINES)
        return NULL;
    struct bad_line bad = {worker->chunk, line, ""};
    while (*text == ' ' || *text == '\t')
        text++;
    for (size_t i = 0; i < EXCERPT_SIZE && text[i] != '\n' && text[i] != '\r'; i++)
        bad.excerpt[i] = text[i];
    return vec_push(&worker->bad_lines, bad);
}

static const struct process_loads *process_of(const struct collector *collector)
{
    const struct process_loads *process = NULL;
    for (u32 i = 0; !process && i < collector->sample.id_count; i++)
        process = load_map_process(&collector->loads, collector->sample.ids[i]);
    return process;
}

static void copy_event(char name[EVENT_NAME_SIZE], struct bytes event)
{
    snprintf(name, EVENT_NAME_SIZE, "%.*s", (int)event.size, (const char *)event.data);
}

static bool is_of_other_event(struct worker *worker)
{
    struct script_reader *shared = worker->shared;
    const struct collector *collector = worker->collector;
    struct bytes event = collector->sample.event;
    if (LIKELY(!event.size))
        return false;
    event.size = MIN(event.size, (size_t)EVENT_NAME_SIZE - 1);
    if (collector->kind == INPUT_UNDECIDED &&
        (!shared->first_event[0] || collector->sample.branch_count))
        copy_event(shared->first_event, event);
    const char *wanted =
        collector->settings->event ? collector->settings->event : shared->first_event;
    if (!*wanted || event_is_named(event, wanted))
        return false;
    if (!worker->other_event[0] ||
        event_is_named((struct bytes){(const u8 *)worker->other_event, strlen(worker->other_event)},
                       wanted))
        copy_event(worker->other_event, event);
    return true;
}

/* Where samples have no columns, words before the branch records are damage. */
static struct error *add_item(struct worker *worker, enum script_item item, bool *is_bad)
{
    struct collector *collector = worker->collector;
    const struct script_sample *sample = &collector->sample;
    if (collector->kind == INPUT_UNDECIDED && sample->branch_count)
        worker->shared->has_columns = sample->has_columns;
    const struct process_loads *process = process_of(collector);
    bool is_stray = collector->kind != INPUT_UNDECIDED && sample->has_columns &&
                    !worker->shared->has_columns && !process && !sample->frame_count;
    *is_bad = item != SCRIPT_SAMPLE || is_stray;
    if (is_stray || (item != SCRIPT_SAMPLE && !sample->branch_count))
        return NULL;
    if (!is_of_other_event(worker))
        return collector_add(collector, process);
    collector_note(collector, SAMPLE_OF_OTHER_EVENT);
    return NULL;
}

static struct error *parse_samples(struct worker *worker, size_t start, size_t end)
{
    struct script_parser parser = {.next = worker->text + start,
                                   .end = worker->text + end,
                                   .line_count = worker->line_count,
                                   .plain_end = worker->text};
    for (enum script_item item;
         (item = script_parser_next(&parser, &worker->collector->sample)) != SCRIPT_END;) {
        bool is_bad;
        TRY(add_item(worker, item, &is_bad));
        if (UNLIKELY(is_bad))
            TRY(note_bad_line(worker, parser.last_line, parser.line_count));
    }
    worker->line_count = parser.line_count;
    return NULL;
}

static struct error *parse_chunk(struct worker *worker)
{
    struct load_map *loads = &worker->collector->loads;
    vec_for_each (queued, &worker->earlier)
        TRY(load_map_apply(loads, &queued->event));
    size_t start = 0;
    vec_for_each (queued, &worker->own) {
        TRY(parse_samples(worker, start, queued->line_start));
        worker->line_count++;
        if (queued->is_damaged)
            TRY(note_bad_line(worker, worker->text + queued->line_start, worker->line_count));
        TRY(load_map_apply(loads, &queued->event));
        start = queued->line_end;
    }
    return parse_samples(worker, start, worker->size);
}

/* Does one chunk, and says whether to go on. */
static bool work_once(struct worker *worker)
{
    struct script_reader *shared = worker->shared;
    pthread_mutex_lock(&shared->lock);
    if (!worker->error)
        worker->error = take_chunk(shared, worker);
    shared->is_done |= worker->error != NULL;
    pthread_mutex_unlock(&shared->lock);
    if (worker->error || !worker->size)
        return false;
    worker->error = parse_chunk(worker);
    u64 done, total;
    if (worker == shared->workers && byte_stream_progress(shared->input, &done, &total))
        warnings_progress(shared->reader->warnings, "reading", done, total);
    return true;
}

static void *work(void *worker)
{
    while (work_once(worker))
        ;
    return NULL;
}

static struct error *read_dwarf(const struct load_matcher *matcher)
{
    if (settings_go_by_address(matcher->settings))
        return NULL;
    for (size_t i = 0; i < matcher->binaries.count; i++) {
        TRY(profiled_binary_describe(&matcher->binaries.items[i]));
        TRY(profiled_binary_locate_hits(&matcher->binaries.items[i]));
    }
    return NULL;
}

/* One thread goes alone until the kind of the input is known. It then reads the DWARF while the
 * others parse, and joins them. */
static void run_workers(struct script_reader *shared)
{
    struct worker *first = &shared->workers[0];
    while (first->collector->kind == INPUT_UNDECIDED && work_once(first))
        ;
    size_t started = 1;
    for (bool has_more = !shared->is_done; has_more && started < shared->worker_count; started++) {
        struct worker *worker = &shared->workers[started];
        worker->collector->kind = first->collector->kind;
        if (pthread_create(&worker->thread, NULL, work, worker) != 0)
            break;
        thread_move_elsewhere(worker->thread);
    }
    if (!first->error && started > 1)
        first->error = read_dwarf(&shared->reader->matcher);
    work(first);
    while (--started)
        pthread_join(shared->workers[started].thread, NULL);
}

static int compare_bad_lines(const void *a, const void *b)
{
    const struct bad_line *left = a, *right = b;
    return left->chunk != right->chunk ? COMPARE(left->chunk, right->chunk)
                                       : COMPARE(left->line, right->line);
}

static struct error *report_bad_lines(const struct script_reader *shared)
{
    AUTO_VEC VEC(struct bad_line) lines = {0};
    u64 total = 0;
    for (size_t i = 0; i < shared->worker_count; i++) {
        const struct worker *worker = &shared->workers[i];
        TRY(vec_append(&lines, worker->bad_lines.items, worker->bad_lines.count));
        total += worker->bad_line_count;
    }
    vec_sort(&lines, compare_bad_lines);
    const struct sample_reader *reader = shared->reader;
    size_t limit = reader->matcher.settings->show_detailed_warnings ? MAX_LISTED_LINES : 1;
    lines.count = MIN(lines.count, limit);
    vec_for_each (bad, &lines) {
        for (size_t chunk = 0; chunk < bad->chunk; chunk++)
            bad->line += shared->line_counts.items[chunk];
        warnings_add(reader->warnings, "%s:%" PRIu64 ": cannot read all of the line '%s'",
                     byte_stream_name(shared->input), bad->line, bad->excerpt);
    }
    if (total > lines.count)
        warnings_add(reader->warnings, "%s: %" PRIu64 " more lines are damaged or no samples",
                     byte_stream_name(shared->input), total - lines.count);
    return NULL;
}

static void report_events(const struct script_reader *shared)
{
    const struct sample_reader *reader = shared->reader;
    const char *wanted = reader->matcher.settings->event, *other = "";
    for (size_t i = 0; !*other && i < shared->worker_count; i++)
        other = shared->workers[i].other_event;
    if (wanted && !shared->first_event[0])
        warnings_add(reader->warnings,
                     "%s names no events, so --event cannot choose; add event to perf script's -F",
                     byte_stream_name(shared->input));
    else if (!wanted && *other)
        warnings_add(reader->notes, "chose the event %s; --event can choose another, such as %s",
                     shared->first_event, other);
}

static void script_reader_free(struct script_reader *shared)
{
    for (size_t i = 0; shared->workers && i < shared->worker_count; i++) {
        struct worker *worker = &shared->workers[i];
        error_free(worker->error);
        vec_free(&worker->from_others);
        vec_free(&worker->earlier);
        vec_free(&worker->own);
        vec_free(&worker->bad_lines);
    }
    free(shared->workers);
    vec_free(&shared->line_counts);
    vec_free(&shared->left_over);
    vec_free(&shared->line);
}

static size_t usable_processors(void)
{
    cpu_set_t allowed;
    return sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? (size_t)CPU_COUNT(&allowed) : 1;
}

struct error *sample_reader_read_script(struct sample_reader *reader, struct byte_stream *input)
{
    size_t count = usable_processors();
    count = MIN(count, (size_t)MAX_COLLECTORS);
    SCOPED(script_reader_free)
    struct script_reader shared = {reader, input, .worker_count = count,
                                   .lock = PTHREAD_ADAPTIVE_MUTEX_INITIALIZER_NP};
    TRY(sample_reader_provide(reader, count));
    TRY_ALLOC(shared.workers = calloc(count, sizeof *shared.workers));
    for (size_t i = 0; i < count; i++) {
        shared.workers[i].shared = &shared;
        shared.workers[i].collector = reader->collectors[i];
        collector_start_input(reader->collectors[i], !reader->matcher.settings->kernel,
                              reader->input_weight);
    }
    run_workers(&shared);
    for (size_t i = 0; i < count; i++)
        TRY(TAKE(shared.workers[i].error));
    report_events(&shared);
    return report_bad_lines(&shared);
}
