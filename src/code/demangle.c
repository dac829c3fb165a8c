#include "code/demangle.h"

/* Or libiberty declares basename() in a way that clashes with libc. */
#define HAVE_DECL_BASENAME 1
#include <libiberty/demangle.h>

#include "base/output.h"

/* libiberty's callback forms need no memory; the plain ones exit when it runs out. */
static void append(const char *text, size_t length, void *output)
{
    output_write(output, text, length);
}

const char *demangle(const char *name, bool with_parameters, struct arena *arena)
{
    if (!starts_with(name, "_Z") && !starts_with(name, "_R"))
        return name;
    int options = with_parameters ? DMGL_PARAMS | DMGL_ANSI : DMGL_NO_OPTS;
    /* A suffix such as @plt is no part of the mangling. */
    const char *suffix = strchrnul(name, '@');
    AUTO_FREE char *mangled = strndup(name, (size_t)(suffix - name));
    if (!mangled)
        return NULL;

    /* Rust first: its older names are valid C++ names too. */
    AUTO_OUTPUT struct output plain = {0};
    if (!rust_demangle_callback(mangled, options, append, &plain)) {
        plain.buffer.count = 0;
        if (!cplus_demangle_v3_callback(mangled, options, append, &plain))
            return name;
    }
    output_text(&plain, suffix);
    const char *text = output_as_text(&plain);
    return text ? arena_text(arena, text) : NULL;
}
