/* Usage: describe-object OBJECT [ROUNDS]
 * Loads a relocatable object through libperfloom-object, frees it, and prints what perfloom reads
 * in the dump. With ROUNDS it first loads that many damaged copies. It has perfloom's own names
 * linked in beside the library's, as a host with the same names would. */
#include <err.h>
#include <stdio.h>
#include <unistd.h>

#include <perfloom/object.h>

#include "base/file.h"
#include "code/elf_file.h"
#include "code/frame_table.h"
#include "formats/jitdump.h"

#define BASE UINT64_C(0x7f0012340000)

static void check(struct error *error)
{
    if (error)
        errx(1, "%s", error_message(error));
}

static void load_damaged(struct perfloom_object_image image, long rounds)
{
    AUTO_FREE u8 *copy = malloc(image.size);
    const void *original = image.bytes;
    image.bytes = copy;
    long refused = 0;
    for (long round = 0; round < rounds; round++) {
        memcpy(copy, original, image.size);
        for (u64 i = 0; i < 4; i++)
            copy[hash_pair((u64)round, i) % image.size] = (u8)hash_pair(i, (u64)round);
        struct perfloom_jit *batch;
        struct perfloom_object *object;
        perfloom_jit_batch_open(&batch, NULL);
        refused += perfloom_object_load(batch, &image, &object, NULL) != 0;
        perfloom_object_free(batch, object, NULL);
        perfloom_jit_close(batch);
    }
    if (rounds)
        printf("refused %ld\n", refused);
}

static void write_dump(const struct elf_file *file, long rounds)
{
    AUTO_VEC VEC(struct perfloom_object_section) sections = {0};
    vec_for_each (section, &file->sections)
        if ((section->flags & SHF_EXECINSTR) && section->size && !strstr(section->name, "dead"))
            check(vec_push(&sections, (struct perfloom_object_section){
                                          section->offset, BASE + section->offset, 0,
                                          section->bytes.data, section->size}));
    struct perfloom_object_image image = {sizeof image, file->image.data, file->image.size,
                                          sections.items, sections.count};
    load_damaged(image, rounds);

    struct perfloom_jit_options options = {sizeof options, PERFLOOM_JIT_DUMP, 0, "."};
    struct perfloom_jit *jit;
    struct perfloom_object *object;
    struct perfloom_error error;
    if (perfloom_jit_open(&options, &jit, &error) ||
        perfloom_object_load(jit, &image, &object, &error))
        errx(1, "%s", error.message);
    if (perfloom_object_warning(object))
        warnx("%s", perfloom_object_warning(object));
    if (perfloom_object_free(jit, object, &error))
        errx(1, "%s", error.message);
    perfloom_jit_close(jit);
}

/* One line for each byte: the function, the offset, and the stack from the inside out. */
static void print_stacks(struct jitdump *dump, const struct jitdump_function *function)
{
    AUTO_VEC jitdump_line_vec lines = {0};
    SCOPED(jitdump_inlines_free) struct jitdump_inlines inlines = {0};
    check(jitdump_lines(dump, function, &lines));
    check(jitdump_inlines(dump, function, &inlines));
    for (u64 offset = 0; lines.count && offset < function->size; offset++) {
        const struct jitdump_line *line = vec_floor(&lines, offset, offset);
        const struct jitdump_inline_range *range = vec_floor(&inlines.ranges, offset, offset);
        printf("byte %s %" PRIu64 " %s:%u:%u", function->name, offset, line ? line->file : "",
               line ? line->line : 0, line ? line->column : 0);
        for (u32 number = range ? range->frame : 0; number;) {
            const struct jitdump_inline_frame *frame = &inlines.frames.items[number - 1];
            printf(" %s %s:%u:%u", frame->name, frame->call_file, frame->call_line,
                   frame->call_column);
            number = frame->parent;
        }
        putchar('\n');
    }
}

static void print_function(struct jitdump *dump, const struct jitdump_function *function)
{
    struct jitdump_eh_frame eh_frame = jitdump_eh_frame(dump, function);
    SCOPED(frame_table_free)
    struct frame_table table = {.bytes = eh_frame.bytes,
                                .address = function->address + (u64)eh_frame.offset};
    check(frame_table_index(&table));
    bool unwinds = table.entries.count == 1 && table.entries.items->start == function->address &&
                   table.entries.items->size == function->size;
    bool is_unloaded = false;
    vec_for_each (event, &dump->events)
        is_unloaded |=
            event->kind == JITDUMP_UNLOAD && function->address - event->address < event->size;
    printf("function %s %" PRIu64 "%s%s\n", function->name, function->size,
           unwinds ? " unwinds" : "", is_unloaded ? " unloaded" : "");
    print_stacks(dump, function);
}

int main(int count, char **arguments)
{
    OWNED(elf_file) file = NULL;
    check(elf_file_open(count > 1 ? arguments[1] : "", &file));
    write_dump(file, count > 2 ? strtol(arguments[2], NULL, 10) : 0);

    char path[64];
    snprintf(path, sizeof path, "jit-%d.dump", getpid());
    SCOPED(file_view_close) struct file_view view = {0};
    OWNED(jitdump) dump = NULL;
    check(file_view_open(path, &view));
    check(jitdump_open(path, view.bytes, NULL, &dump));
    vec_for_each (function, &dump->functions)
        print_function(dump, function);
    return 0;
}
