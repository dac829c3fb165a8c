#include "pgo/binary/toolchain.h"

struct producer producer_parse(const char *text)
{
    if (!text)
        return (struct producer){0};
    /* First, because gcc appends its flags, which may hold any word. */
    if (starts_with(text, "GNU ") && !starts_with(text, "GNU AS ")) {
        const char *after_language = strchrnul(text + strlen("GNU "), ' ');
        return (struct producer){COMPILER_GCC, (unsigned)strtoul(after_language, NULL, 10)};
    }
    if (strstr(text, "(rustc version")) /* which calls itself clang */
        return (struct producer){.compiler = COMPILER_RUSTC};
    if (strstr(text, "clang"))
        return (struct producer){.compiler = COMPILER_CLANG};
    if (starts_with(text, "Go cmd/compile"))
        return (struct producer){.compiler = COMPILER_GO};
    return (struct producer){0};
}

bool file_mentions(const struct elf_file *file, const char *text)
{
    const struct elf_section *comment = elf_file_section(file, ".comment");
    return comment && comment->bytes.size &&
           memmem(comment->bytes.data, comment->bytes.size, text, strlen(text));
}

enum linker file_linker(const struct elf_file *file)
{
    if (elf_file_section(file, ".note.gnu.gold-version"))
        return LINKER_GOLD;
    return file_mentions(file, "mold ") ? LINKER_MOLD : LINKER_LLD;
}
