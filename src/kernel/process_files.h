/* The files of /proc through which one address space is read, kept open. They work while its
 * threads run, whatever the protection of a page. All zeros is none open. */
#pragma once

#include "kernel/code_mappings.h"

struct process_files {
    bool are_open;
    int memory, maps, pagemap;
    bool cannot_query;
    struct proc_mapping last; /* that was asked for, until it is forgotten */
    char last_path[PATH_MAX];
};

/* Does nothing if they are open. Fails with EACCES for a process that perfloom may not read. */
MUST_CHECK struct error *process_files_open(struct process_files *files, pid_t tid);
void process_files_close(struct process_files *files);

bool process_files_read(const struct process_files *files, u64 address, void *buffer, size_t size);
bool process_files_write(const struct process_files *files, u64 address, const void *data,
                         size_t size);

/* Gives the executable mapping at the address, or NULL. False if this kernel cannot tell. */
bool process_files_find_code(struct process_files *files, u64 address,
                             const struct proc_mapping **mapping);

static inline void process_files_forget_mapping(struct process_files *files)
{
    files->last.end = 0;
}

/* Fails with EACCES if the process has made itself unreadable. */
MUST_CHECK struct error *process_check_readable(pid_t tid);

enum { ANY_DESCRIPTOR = -1 };
/* Whether that descriptor of the process is for some process's memory. */
bool process_has_memory_open(pid_t tid, int fd);
