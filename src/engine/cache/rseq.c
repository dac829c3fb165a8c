#include "engine/cache/rseq.h"

enum { ARMED_OFFSET = 8, MAX_LENGTH = 4096, MAX_DISTANCE = 64 * 1024, KNOWN_FLAGS = 7 };

bool rseq_section_read(pid_t tid, u64 descriptor, u64 user, struct rseq_section *section)
{
    struct {
        u32 version, flags;
        u64 start, length, abort;
    } read;
    if (!rseq_may_be_descriptor(descriptor) ||
        tracee_read_some(tid, descriptor, &read, sizeof read) != sizeof read)
        return false;
    *section = (struct rseq_section){read.start, read.start + read.length, read.abort};
    bool is_near = read.start - user + MAX_DISTANCE < 2 * MAX_DISTANCE &&
                   read.abort - user + INT32_MAX < UINT32_MAX && read.abort > MAX_DISTANCE;
    return read.version == 0 && read.flags <= KNOWN_FLAGS && read.length - 1 < MAX_LENGTH &&
           is_near && read.abort - read.start >= read.length;
}

const struct rseq_section *rseq_sections_find(const struct rseq_sections *sections, u64 address)
{
    vec_for_each (section, &sections->all)
        if (address >= section->start && address < section->end)
            return section;
    return NULL;
}

void rseq_sections_forget(struct rseq_sections *sections, u64 start, u64 end)
{
    size_t kept = 0;
    vec_for_each (section, &sections->all)
        if (section->start < start || section->start >= end)
            sections->all.items[kept++] = *section;
    sections->all.count = kept;
}

bool rseq_read_armed(const struct tracee *tracee, u64 *descriptor)
{
    u64 area = tracee_get_rseq(tracee).area;
    return area && tracee_read_some(tracee->tid, area + ARMED_OFFSET, descriptor,
                                    sizeof *descriptor) == sizeof *descriptor;
}

struct error *rseq_abort(const struct rseq_sections *sections, struct tracee *tracee,
                         struct registers *registers)
{
    const struct rseq_section *section = rseq_sections_find(sections, registers_pc(registers));
    if (!section)
        return NULL;
    struct tracee_rseq rseq = tracee_get_rseq(tracee);
    u32 signature;
    u64 at = section->abort - sizeof signature;
    if (!rseq.area || tracee_read(tracee, at, &signature, sizeof signature) != sizeof signature ||
        signature != rseq.signature)
        return NULL;
    registers_set_pc(registers, section->abort);
    return tracee_set_registers(tracee, registers);
}

struct error *rseq_disarm(const struct tracee *tracee)
{
    u64 area = tracee_get_rseq(tracee).area;
    return area ? tracee_write(tracee, area + ARMED_OFFSET, &(u64){0}, sizeof(u64)) : NULL;
}
