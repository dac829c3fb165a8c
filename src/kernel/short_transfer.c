#include "kernel/short_transfer.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include "base/file.h"
#include "kernel/injection.h"

enum {
    CALL_READ = 0,
    CALL_WRITE = 1,
    CALL_WRITEV = 20,
    CALL_SENDTO = 44,
    CALL_RECVFROM = 45,
    CALL_SENDMSG = 46,
    CALL_GETRANDOM = 318,
};
enum { TRANSFER_MAX = 0x7ffff000, PIECES_MAX = 1024, MEMORY_DEVICES = 1, PAGE = 4096 };

/* Finds the first piece of a vector that is not all done, as the arguments of a plain call. */
static bool find_piece(pid_t tid, u64 vector, u64 count, u64 done, struct registers *rest)
{
    u64 pieces[PIECES_MAX][2];
    count = tracee_read_some(tid, vector, pieces, MIN(count, PIECES_MAX) * sizeof *pieces) /
            sizeof *pieces;
    for (size_t i = 0; i < count; done -= pieces[i++][1]) {
        rest->rsi = pieces[i][0] + done;
        rest->rdx = pieces[i][1] - done;
        if (done < pieces[i][1])
            return true;
    }
    return false;
}

static bool find_message_piece(pid_t tid, const struct registers *call, struct registers *rest)
{
    u64 message[4]; /* the name, its length, the vector and its length */
    rest->rax = CALL_SENDTO;
    rest->r10 = call->rdx;
    rest->r8 = rest->r9 = 0;
    return tracee_read_some(tid, call->rsi, message, sizeof message) == sizeof message &&
           find_piece(tid, message[2], message[3], call->rax, rest);
}

/* The call that would transfer what is left, if anything is. */
static bool find_rest(pid_t tid, const struct registers *call, struct registers *rest)
{
    u64 done = call->rax;
    *rest = *call;
    rest->rax = call->orig_rax;
    rest->rsi += done;
    rest->rdx -= done;
    switch (call->orig_rax) {
    case CALL_READ: /* the devices in question deliver whole pages before they look for signals */
        return done < call->rdx && done % PAGE == 0;
    case CALL_WRITE:
    case CALL_SENDTO:
        return done < call->rdx;
    case CALL_RECVFROM:
        return done < call->rdx && (call->r10 & (MSG_WAITALL | MSG_PEEK)) == MSG_WAITALL;
    case CALL_WRITEV:
        rest->rax = CALL_WRITE;
        return find_piece(tid, call->rsi, call->rdx, done, rest);
    case CALL_SENDMSG:
        return find_message_piece(tid, call, rest);
    case CALL_GETRANDOM:
        rest->rdi += done;
        rest->rsi = call->rsi - done;
        rest->rdx = call->rdx;
        return done < call->rsi;
    default:
        return false;
    }
}

static bool is_blocking(pid_t tid, int fd)
{
    AUTO_FREE char *text = NULL;
    if (error_discard(file_read_text(&text, "/proc/%d/fdinfo/%d", tid, fd)))
        return false;
    const char *flags = strstr(text, "flags:");
    return flags && !(strtoul(flags + strlen("flags:"), NULL, 8) & O_NONBLOCK);
}

/* Whether the call would have gone on to the end, left alone. */
static bool transfers_all(pid_t tid, const struct registers *rest)
{
    if (rest->rax == CALL_GETRANDOM)
        return true;
    char path[64];
    struct stat file;
    snprintf(path, sizeof path, "/proc/%d/fd/%d", tid, (int)rest->rdi);
    if (stat(path, &file) != 0 || S_ISREG(file.st_mode) || S_ISBLK(file.st_mode))
        return false;
    if (rest->rax == CALL_READ) /* /dev/zero, full, random and urandom */
        return S_ISCHR(file.st_mode) && major(file.st_rdev) == MEMORY_DEVICES &&
               minor(file.st_rdev) >= 5 && minor(file.st_rdev) <= 9;
    return (rest->rax == CALL_WRITE || !(rest->r10 & MSG_DONTWAIT)) &&
           is_blocking(tid, (int)rest->rdi);
}

static const u8 stub_start[] = {
    0x0f, 0x05,             /* syscall */
    0x48, 0x89, 0xc1,       /* mov rcx, rax */
    0x48, 0x0f, 0xc9,       /* bswap rcx */
    0x0f, 0xb6, 0xc9,       /* movzx ecx, cl */
    0xe3, 0x05,             /* jrcxz, if it did not fail, over the next */
    0xb8, 0,    0,    0, 0, /* mov eax, 0 */
    0x48, 0x8d, 0x80,       /* lea rax, [rax + the count so far] */
};

static bool find_free_stub(struct short_transfer *transfer, const struct tracee *tracee)
{
    u64 end;
    if (error_discard(injection_find_place(tracee, &end)))
        return false;
    for (u64 stub = end - INJECTION_SPARE_SIZE; stub < end; stub += SHORT_TRANSFER_STUB_SIZE) {
        if (tracee_read(tracee, stub, transfer->covered, SHORT_TRANSFER_STUB_SIZE) ==
                SHORT_TRANSFER_STUB_SIZE &&
            memcmp(transfer->covered, stub_start, sizeof stub_start) != 0) {
            transfer->stub = stub;
            return true;
        }
    }
    return false;
}

struct error *short_transfer_begin(struct short_transfer *transfer, const struct tracee *tracee,
                                   const struct registers *registers)
{
    struct registers rest;
    if (!registers->rax || registers->rax >= TRANSFER_MAX || registers->cs != CODE_SEGMENT_64_BIT ||
        !find_rest(tracee->tid, registers, &rest) || !transfers_all(tracee->tid, &rest) ||
        !find_free_stub(transfer, tracee))
        return NULL;
    transfer->registers = *registers;
    u8 stub[SHORT_TRANSFER_STUB_SIZE] = {0};
    memcpy(stub, stub_start, sizeof stub_start);
    memcpy(stub + sizeof stub_start, &registers->rax, sizeof(u32));
    injection_put_return(stub + sizeof stub_start + sizeof(u32), *registers);
    TRY(tracee_write(tracee, transfer->stub, stub, sizeof stub));
    rest.rip = transfer->stub;
    rest.orig_rax = NO_SYSTEM_CALL;
    return tracee_set_registers(tracee, &rest);
}

struct error *short_transfer_end(struct short_transfer *transfer, const struct tracee *tracee,
                                 u64 more, struct registers *registers)
{
    u64 stub = transfer->stub;
    transfer->stub = 0;
    *registers = transfer->registers;
    registers->rax += more;
    TRY(tracee_set_registers(tracee, registers));
    return tracee_write(tracee, stub, transfer->covered, SHORT_TRANSFER_STUB_SIZE);
}
