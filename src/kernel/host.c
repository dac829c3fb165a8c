#include "kernel/host.h"

#include <link.h>
#include <stdio.h>
#include <sys/auxv.h>

#include "base/file.h"

struct build_id host_kernel_build_id(void)
{
    SCOPED(file_view_close) struct file_view notes = {0};
    error_discard(file_view_open("/sys/kernel/notes", &notes));
    return build_id_from_notes(notes.bytes);
}

u64 host_kernel_text_address(void)
{
    /* It is near the top, and the kernel is slow to produce the whole list. */
    FILE *symbols = fopen("/proc/kallsyms", "re");
    if (!symbols)
        return 0;
    char line[1024];
    bool found = false;
    while (!found && fgets(line, sizeof line, symbols))
        found = ends_with(line, " _text\n") || ends_with(line, " _stext\n");
    fclose(symbols);
    return found ? strtoull(line, NULL, 16) : 0;
}

struct bytes host_vdso(void)
{
    const ElfW(Ehdr) *header = (const void *)getauxval(AT_SYSINFO_EHDR);
    if (!header)
        return (struct bytes){0};
    return (struct bytes){(const u8 *)header,
                          header->e_shoff + (size_t)header->e_shnum * header->e_shentsize};
}
