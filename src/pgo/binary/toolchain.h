/* Which tools made a binary, by what they wrote into it. */
#pragma once

#include "code/elf_file.h"
#include "pgo/model/settings.h"

enum compiler { COMPILER_OTHER, COMPILER_CLANG, COMPILER_RUSTC, COMPILER_GCC, COMPILER_GO };

struct producer {
    enum compiler compiler;
    unsigned release; /* gcc's major version */
};

/* `text` is a unit's DW_AT_producer, or NULL. */
struct producer producer_parse(const char *text);

static inline bool producer_is_llvm(struct producer producer)
{
    return producer.compiler == COMPILER_CLANG || producer.compiler == COMPILER_RUSTC;
}

/* Whether its .comment section holds that text. */
bool file_mentions(const struct elf_file *file, const char *text);
/* lld stands for all others too, since its form of an order is the plainest. */
enum linker file_linker(const struct elf_file *file);

static inline bool file_is_from_bolt(const struct elf_file *file)
{
    return elf_file_section(file, ".note.bolt_info");
}
