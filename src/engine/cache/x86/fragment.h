/* Turns a stretch of the program's code into a fragment. */
#pragma once

#include "engine/cache/x86/translation.h"

enum { FRAGMENT_MAX_BYTES = 255, FRAGMENT_MAX_INSTRUCTIONS = 64, FRAGMENT_MAX_CONDITIONALS = 7 };

/* All its instructions are FORM_PLAIN, FORM_LAST or FORM_BRANCH, or it is one FORM_SYSCALL. */
struct fragment_plan {
    u64 start;
    u64 mapping_start, mapping_end;
    const u8 *bytes;
    u32 version;
    bool is_checked;
    bool minds_room; /* a thread never takes more edges than it was given room for */
    size_t size, count;
    struct instruction_form forms[FRAGMENT_MAX_INSTRUCTIONS];
};

/* The fragment becomes the last one. Its links lead nowhere yet. */
void fragment_write(struct translation *translation, const struct fragment_plan *plan);

/* Whether this processor can run the code that checks a fragment. */
bool fragment_checks_are_supported(void);
