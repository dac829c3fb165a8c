/* libperfloom-object: describes every function of an ELF object that a JIT has linked in memory,
 * through libperfloom-jit.
 * docs/llvm-jits.md is the guide; C++ hosts of LLVM want perfloom/orc.hpp.
 *
 * The conventions are those of perfloom/jit.h. Different objects may be loaded and freed on
 * different threads at once. Running out of memory gives ENOMEM, with one exception: libdw, which
 * reads the DWARF, may end the process when one of its own few allocations fails. */
#ifndef PERFLOOM_OBJECT_H
#define PERFLOOM_OBJECT_H

#include <perfloom/jit.h>

#ifdef __cplusplus
extern "C" {
#endif

/* ---- One object ---- */

struct perfloom_object;

/* Where the linker has put a section of code. */
struct perfloom_object_section {
    uint64_t file_offset; /* of its content in the object, which tells which section it is */
    uint64_t address;
    uint64_t room_after; /* as for a function */
    const void *bytes;   /* its linked content; NULL means at `address`, in this process */
    size_t size;
};

struct perfloom_object_image {
    size_t struct_size;
    const void *bytes; /* the ELF object, which is never changed */
    size_t size;
    /* With none, the object's section headers hold the final addresses, and the code lies there in
     * this process. Otherwise these are the sections that were loaded, by ascending file offset. */
    const struct perfloom_object_section *sections;
    size_t section_count;
};

/* Loads each function with its name, code, lines, inline frames and unwind information, as far as
 * the object has them. Call it when you would call perfloom_jit_load(). `*object` is NULL when
 * `jit` is NULL and on failure, after which some of the functions may stay loaded. */
PERFLOOM_API int perfloom_object_load(struct perfloom_jit *jit,
                                      const struct perfloom_object_image *image,
                                      struct perfloom_object **object,
                                      struct perfloom_error *error);

/* NULL, or why some functions lack lines or unwind information that the object meant to give.
 * It lasts as long as the object. */
PERFLOOM_API const char *perfloom_object_warning(const struct perfloom_object *object);

/* Unloads the object's functions through `jit`, which need not be the handle that loaded them, and
 * frees it even on failure. With a NULL `jit` they stay loaded. */
PERFLOOM_API int perfloom_object_free(struct perfloom_jit *jit, struct perfloom_object *object,
                                      struct perfloom_error *error);

/* ---- All objects that a JIT has registered for debuggers ---- */

struct perfloom_gdb_list;

/* `descriptor` is the address of __jit_debug_descriptor; NULL looks that symbol up. `*list` is NULL
 * when `jit` is NULL and on failure. `jit` must outlive it. */
PERFLOOM_API int perfloom_gdb_list_open(struct perfloom_jit *jit, const void *descriptor,
                                        struct perfloom_gdb_list **list,
                                        struct perfloom_error *error);

/* Loads the objects that have been registered since the last call, and unloads those that are gone.
 * LLVM's lock on the list cannot be taken from C, so no other thread may be compiling or freeing
 * code meanwhile; and code that was compiled lazily has run before it is found here.
 * It waits for an idle handle to be started, and then loads all that is there.
 * EILSEQ means that everything was done but for the damaged object that `error` tells of. */
PERFLOOM_API int perfloom_gdb_list_drain(struct perfloom_gdb_list *list,
                                         struct perfloom_error *error);

/* The functions stay loaded. */
PERFLOOM_API void perfloom_gdb_list_close(struct perfloom_gdb_list *list);

#ifdef __cplusplus
}
#endif

#endif
