/* The public calls of libperfloom-object, over code/jit_object.h and code/gdb_jit_list.h. */
#include <perfloom/object.h>

#include <dlfcn.h>
#include <errno.h>
#include <stdio.h>
#include <sys/uio.h>
#include <unistd.h>

#include "base/escape.h"
#include "code/gdb_jit_list.h"

struct perfloom_object {
    struct jit_object loaded;
    char *warning;
};

struct perfloom_gdb_list {
    struct gdb_jit_list list;
};

/* A message may quote the object, and the host will print it. */
static int fail(struct perfloom_error *error, int code, const char *message)
{
    if (!error)
        return code;
    AUTO_OUTPUT struct output escaped = {0};
    output_escaped(&escaped, message, NULL);
    const char *text = output_as_text(&escaped);
    error->code = code;
    snprintf(error->message, sizeof error->message, "%s", text ? text : strerror(code));
    return code;
}

/* Consumes `failure`. */
static int publish(struct error *failure, struct perfloom_error *error)
{
    if (!failure)
        return 0;
    int code = error_number(failure) ? error_number(failure) : EINVAL;
    fail(error, code, error_message(failure));
    error_free(failure);
    return code;
}

static int publish_warning(const struct warnings *warnings, struct perfloom_error *error)
{
    return warnings->seen.strings.count ? fail(error, EILSEQ, interner_text(&warnings->seen, 0))
                                        : 0;
}

static int check_image(const struct perfloom_object_image *image, struct perfloom_error *error)
{
    if (!image || image->struct_size < sizeof *image || image->struct_size > 4096)
        return fail(error, EINVAL, "struct_size is wrong; set it to the struct's sizeof");
    for (size_t i = sizeof *image; i < image->struct_size; i++)
        if (((const char *)image)[i])
            return fail(error, ENOTSUP,
                        "a field is set that this libperfloom-object does not know; update it");
    if (!image->bytes || (image->section_count && !image->sections))
        return fail(error, EINVAL, "the object's bytes or sections are NULL");
    for (size_t i = 1; i < image->section_count; i++)
        if (image->sections[i - 1].file_offset >= image->sections[i].file_offset)
            return fail(error, EINVAL, "the sections are not in ascending order of file offset");
    return 0;
}

static struct error *load(struct perfloom_jit *jit, const struct perfloom_object_image *image,
                          struct perfloom_object *object)
{
    SCOPED(warnings_free) struct warnings warnings = {0};
    TRY(jit_object_load(jit, image, NULL, &warnings, &object->loaded));
    struct perfloom_error warning;
    if (publish_warning(&warnings, &warning))
        TRY_ALLOC(object->warning = strdup(warning.message));
    return NULL;
}

int perfloom_object_load(struct perfloom_jit *jit, const struct perfloom_object_image *image,
                         struct perfloom_object **object, struct perfloom_error *error)
{
    *object = NULL;
    int code = jit ? check_image(image, error) : 0;
    if (!jit || code)
        return code;
    struct perfloom_object *result = calloc(1, sizeof *result);
    code = publish(result ? load(jit, image, result) : error_no_memory(), error);
    if (code)
        perfloom_object_free(NULL, result, NULL);
    else
        *object = result;
    return code;
}

const char *perfloom_object_warning(const struct perfloom_object *object)
{
    return object ? object->warning : NULL;
}

int perfloom_object_free(struct perfloom_jit *jit, struct perfloom_object *object,
                         struct perfloom_error *error)
{
    if (!object)
        return 0;
    int code = publish(jit_object_unload(jit, &object->loaded), error);
    free(object->warning);
    free(object);
    return code;
}

/* Through the kernel, so that a dangling pointer in the list is a failed read and not a crash. */
static bool read_own_memory(const void *context, u64 address, void *buffer, size_t size)
{
    (void)context;
    struct iovec local = {buffer, size}, remote = {(void *)(uintptr_t)address, size};
    return process_vm_readv(getpid(), &local, 1, &remote, 1, 0) == (ssize_t)size;
}

int perfloom_gdb_list_open(struct perfloom_jit *jit, const void *descriptor,
                           struct perfloom_gdb_list **list, struct perfloom_error *error)
{
    *list = NULL;
    if (!jit)
        return 0;
    if (!descriptor && !(descriptor = dlsym(RTLD_DEFAULT, GDB_JIT_DESCRIPTOR)))
        return fail(error, ENOENT, "no library exports " GDB_JIT_DESCRIPTOR "; pass its address");
    u32 version;
    if (!read_own_memory(NULL, (uintptr_t)descriptor, &version, sizeof version))
        return publish(error_system(errno, "process_vm_readv cannot read " GDB_JIT_DESCRIPTOR),
                       error);
    if (!(*list = calloc(1, sizeof **list)))
        return publish(error_no_memory(), error);
    (*list)->list = (struct gdb_jit_list){
        .jit = jit, .memory = {.read = read_own_memory}, .descriptor = (uintptr_t)descriptor};
    return 0;
}

int perfloom_gdb_list_drain(struct perfloom_gdb_list *list, struct perfloom_error *error)
{
    if (!list || !perfloom_jit_is_on(list->list.jit))
        return 0;
    SCOPED(warnings_free) struct warnings warnings = {0};
    list->list.warnings = &warnings;
    int code = publish(gdb_jit_list_sync(&list->list), error);
    list->list.warnings = NULL;
    return code ? code : publish_warning(&warnings, error);
}

void perfloom_gdb_list_close(struct perfloom_gdb_list *list)
{
    if (list)
        gdb_jit_list_free(&list->list);
    free(list);
}
