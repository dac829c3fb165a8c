#include "kernel/short_transfer.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include "base/file.h"
#include "kernel/injection.h"

enum { TRANSFER_MAX = 0x7ffff000, PIECES_MAX = 1024, MEMORY_DEVICES = 1, PAGE = 4096 };

/* Finds the first piece of a vector that is not all done, as the arguments of a plain call. */
static bool find_piece(pid_t tid, u64 vector, u64 count, u64 done, struct system_call *rest)
{
    u64 pieces[PIECES_MAX][2];
    count = tracee_read_some(tid, vector, pieces, MIN(count, PIECES_MAX) * sizeof *pieces) /
            sizeof *pieces;
    for (size_t i = 0; i < count; done -= pieces[i++][1]) {
        rest->arguments[1] = pieces[i][0] + done;
        rest->arguments[2] = pieces[i][1] - done;
        if (done < pieces[i][1])
            return true;
    }
    return false;
}

static bool find_message_piece(pid_t tid, const struct system_call *call, struct system_call *rest)
{
    u64 message[4]; /* the name, its length, the vector and its length */
    rest->number = CALL_SENDTO;
    rest->arguments[3] = call->arguments[2];
    rest->arguments[4] = rest->arguments[5] = 0;
    return tracee_read_some(tid, call->arguments[1], message, sizeof message) == sizeof message &&
           find_piece(tid, message[2], message[3], (u64)call->result, rest);
}

/* The call that would transfer what is left, if anything is. */
static bool find_rest(pid_t tid, const struct system_call *call, struct system_call *rest)
{
    u64 done = (u64)call->result;
    *rest = *call;
    rest->arguments[1] += done;
    rest->arguments[2] -= done;
    switch (call->number) {
    case CALL_READ: /* the devices in question deliver whole pages before they look for signals */
        return done < call->arguments[2] && done % PAGE == 0;
    case CALL_WRITE:
    case CALL_SENDTO:
        return done < call->arguments[2];
    case CALL_RECVFROM:
        return done < call->arguments[2] &&
               (call->arguments[3] & (MSG_WAITALL | MSG_PEEK)) == MSG_WAITALL;
    case CALL_WRITEV:
        rest->number = CALL_WRITE;
        return find_piece(tid, call->arguments[1], call->arguments[2], done, rest);
    case CALL_SENDMSG:
        return find_message_piece(tid, call, rest);
    case CALL_GETRANDOM:
        rest->arguments[0] += done;
        rest->arguments[1] = call->arguments[1] - done;
        rest->arguments[2] = call->arguments[2];
        return done < call->arguments[1];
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
static bool transfers_all(pid_t tid, const struct system_call *rest)
{
    if (rest->number == CALL_GETRANDOM)
        return true;
    char path[64];
    struct stat file;
    snprintf(path, sizeof path, "/proc/%d/fd/%d", tid, (int)rest->arguments[0]);
    if (stat(path, &file) != 0 || S_ISREG(file.st_mode) || S_ISBLK(file.st_mode))
        return false;
    if (rest->number == CALL_READ) /* /dev/zero, full, random and urandom */
        return S_ISCHR(file.st_mode) && major(file.st_rdev) == MEMORY_DEVICES &&
               minor(file.st_rdev) >= 5 && minor(file.st_rdev) <= 9;
    return (rest->number == CALL_WRITE || !(rest->arguments[3] & MSG_DONTWAIT)) &&
           is_blocking(tid, (int)rest->arguments[0]);
}

static bool find_free_stub(struct short_transfer *transfer, const struct tracee *tracee)
{
    u64 end;
    if (error_discard(injection_find_place(tracee, &end)))
        return false;
    for (u64 stub = end - INJECTION_SPARE_SIZE; stub < end; stub += TRANSFER_CODE_SIZE) {
        if (tracee_read(tracee, stub, transfer->covered, TRANSFER_CODE_SIZE) ==
                TRANSFER_CODE_SIZE &&
            !stub_is_transfer(transfer->covered)) {
            transfer->stub = stub;
            return true;
        }
    }
    return false;
}

struct error *short_transfer_begin(struct short_transfer *transfer, const struct tracee *tracee,
                                   const struct registers *registers)
{
    struct system_call call = registers_call(registers), rest;
    if (call.result <= 0 || call.result >= TRANSFER_MAX || !registers_are_64_bit(registers) ||
        !find_rest(tracee->tid, &call, &rest) || !transfers_all(tracee->tid, &rest) ||
        !find_free_stub(transfer, tracee))
        return NULL;
    transfer->registers = *registers;
    u8 stub[TRANSFER_CODE_SIZE] = {0};
    stub_write_transfer(stub, registers);
    TRY(tracee_write(tracee, transfer->stub, stub, sizeof stub));
    struct registers diverted = *registers;
    registers_prepare_call(&diverted, &rest, transfer->stub);
    return tracee_set_registers(tracee, &diverted);
}

struct error *short_transfer_end(struct short_transfer *transfer, const struct tracee *tracee,
                                 u64 more, struct registers *registers)
{
    u64 stub = transfer->stub;
    transfer->stub = 0;
    *registers = transfer->registers;
    struct system_call call = registers_call(registers);
    call.result += (i64)more;
    registers_set_call(registers, &call);
    TRY(tracee_set_registers(tracee, registers));
    return tracee_write(tracee, stub, transfer->covered, TRANSFER_CODE_SIZE);
}
