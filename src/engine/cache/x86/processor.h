/* What perfloom's own side of the cache needs of the processor. */
#pragma once

#include "engine/cache/x86/instruction_form.h"
#include "kernel/tracee.h"

static inline void processor_relax(void)
{
#ifdef __x86_64__
    __builtin_ia32_pause();
#endif
}

/* A step shows in the flags that its instruction may just have pushed. */
MUST_CHECK static inline struct error *processor_hide_step(const struct tracee *tracee,
                                                           const struct instruction_form *form,
                                                           const struct registers *registers)
{
    enum { OPCODE_PUSHF = 0x9c };
    u8 flags;
    if (form->map || form->opcode != OPCODE_PUSHF ||
        tracee_read(tracee, registers->rsp + 1, &flags, 1) != 1)
        return NULL;
    flags &= ~(TRAP_FLAG >> 8);
    return tracee_write(tracee, registers->rsp + 1, &flags, 1);
}
