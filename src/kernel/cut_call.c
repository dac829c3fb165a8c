#include "kernel/cut_call.h"

#include <poll.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/sysmacros.h>
#include <sys/uio.h>

#include "base/clock.h"
#include "kernel/descriptor.h"

enum { TRANSFER_MAX = 0x7ffff000, PIECES_MAX = 1024, MEMORY_DEVICES = 1, PAGE = 4096 };
enum { RING_WAITS = 1, RING_EXTENDED = 8, RING_OTHER_TIME = 0x60, AIO_EVENT_SIZE = 32 };
enum { NO_ARGUMENT = 0 }; /* the first one is never meant */

/* What it goes on doing, when it returns early with a count. */
enum cut_transfer {
    NO_TRANSFER,
    FILLS,    /* from /dev/zero and its kin, which deliver all */
    RANDOM,   /* the same with no descriptor */
    WRITES,   /* to a pipe, a terminal or a socket that blocks */
    SENDS,    /* the same, with flags */
    RECEIVES, /* with MSG_WAITALL */
    COPIES,   /* from a file */
    SENDS_MANY,
    RECEIVES_MANY,
    COLLECTS, /* completions of asynchronous I/O */
    SUBMITS,  /* to an io_uring, and then waits */
};

/* Where its second argument says that the data is. */
enum buffers { PLAIN, VECTOR, MESSAGE };

/* Its time limit. Without one on the socket, the kernel restarts a socket's calls. */
enum limit { NO_LIMIT, MILLISECONDS, TIMESPEC, RING_LIMIT, SEND_LIMIT, RECEIVE_LIMIT };

static const struct cut_row {
    u16 number;
    u8 transfer, buffers, flags_at;
    u8 limit, limit_at, timeout_error;
    bool only_waits;
} rows[] = {
    // clang-format off
    {CALL_READ,            FILLS,         PLAIN,   0, RECEIVE_LIMIT, 0, EAGAIN,      false},
    {CALL_PREAD64,         FILLS,         PLAIN,   0, NO_LIMIT,      0, 0,           false},
    {CALL_READV,           FILLS,         VECTOR,  0, RECEIVE_LIMIT, 0, EAGAIN,      false},
    {CALL_PREADV,          FILLS,         VECTOR,  0, NO_LIMIT,      0, 0,           false},
    {CALL_PREADV2,         FILLS,         VECTOR,  5, RECEIVE_LIMIT, 0, EAGAIN,      false},
    {CALL_GETRANDOM,       RANDOM,        PLAIN,   0, NO_LIMIT,      0, 0,           false},
    {CALL_WRITE,           WRITES,        PLAIN,   0, SEND_LIMIT,    0, EAGAIN,      false},
    {CALL_WRITEV,          WRITES,        VECTOR,  0, SEND_LIMIT,    0, EAGAIN,      false},
    {CALL_PWRITEV2,        WRITES,        VECTOR,  5, SEND_LIMIT,    0, EAGAIN,      false},
    {CALL_SENDTO,          SENDS,         PLAIN,   3, SEND_LIMIT,    0, EAGAIN,      false},
    {CALL_SENDMSG,         SENDS,         MESSAGE, 2, SEND_LIMIT,    0, EAGAIN,      false},
    {CALL_SENDMMSG,        SENDS_MANY,    PLAIN,   3, SEND_LIMIT,    0, EAGAIN,      false},
    {CALL_RECVFROM,        RECEIVES,      PLAIN,   3, RECEIVE_LIMIT, 0, EAGAIN,      false},
    {CALL_RECVMSG,         RECEIVES,      MESSAGE, 2, RECEIVE_LIMIT, 0, EAGAIN,      false},
    {CALL_RECVMMSG,        RECEIVES_MANY, PLAIN,   3, RECEIVE_LIMIT, 0, EAGAIN,      false},
    {CALL_SENDFILE,        COPIES,        PLAIN,   0, SEND_LIMIT,    0, EAGAIN,      false},
    {CALL_COPY_FILE_RANGE, COPIES,        PLAIN,   0, NO_LIMIT,      0, 0,           false},
    {CALL_SPLICE,          NO_TRANSFER,   PLAIN,   0, RECEIVE_LIMIT, 0, EAGAIN,      false},
    {CALL_ACCEPT,          NO_TRANSFER,   PLAIN,   0, RECEIVE_LIMIT, 0, EAGAIN,      true},
    {CALL_ACCEPT4,         NO_TRANSFER,   PLAIN,   0, RECEIVE_LIMIT, 0, EAGAIN,      true},
    {CALL_CONNECT,         NO_TRANSFER,   PLAIN,   0, SEND_LIMIT,    0, EINPROGRESS, true},
    {CALL_EPOLL_WAIT,      NO_TRANSFER,   PLAIN,   0, MILLISECONDS,  3, 0,           true},
    {CALL_EPOLL_PWAIT,     NO_TRANSFER,   PLAIN,   0, MILLISECONDS,  3, 0,           true},
    {CALL_EPOLL_PWAIT2,    NO_TRANSFER,   PLAIN,   0, TIMESPEC,      3, 0,           true},
    {CALL_RT_SIGTIMEDWAIT, NO_TRANSFER,   PLAIN,   0, TIMESPEC,      2, EAGAIN,      true},
    {CALL_SEMOP,           NO_TRANSFER,   PLAIN,   0, NO_LIMIT,      0, 0,           true},
    {CALL_SEMTIMEDOP,      NO_TRANSFER,   PLAIN,   0, TIMESPEC,      3, EAGAIN,      true},
    {CALL_IO_GETEVENTS,    COLLECTS,      PLAIN,   0, TIMESPEC,      4, 0,           true},
    {CALL_IO_PGETEVENTS,   COLLECTS,      PLAIN,   0, TIMESPEC,      4, 0,           true},
    {CALL_IO_URING_ENTER,  SUBMITS,       PLAIN,   3, RING_LIMIT,    4, ETIME,       true},
    // clang-format on
};

static struct cut_row row_of(const struct system_call *call)
{
    for (size_t i = 0; i < COUNT_OF(rows); i++)
        if (rows[i].number == call->number)
            return rows[i];
    return (struct cut_row){0};
}

bool cut_call_only_waits(const struct system_call *call)
{
    return row_of(call).only_waits;
}

static bool read_whole(const struct tracee *tracee, u64 address, void *buffer, size_t size)
{
    return address && tracee_read_some(tracee->tid, address, buffer, size) == size;
}

/* Time limits */

static u64 read_duration(const struct tracee *tracee, u64 address)
{
    struct timespec time;
    if (!read_whole(tracee, address, &time, sizeof time) || time.tv_sec > INT32_MAX)
        return 0;
    return timespec_ns(time);
}

struct time_limit cut_call_time_limit(const struct tracee *tracee, const struct system_call *call)
{
    struct cut_row row = row_of(call);
    struct time_limit limit = {.result = -row.timeout_error,
                               .is_for_each_piece =
                                   row.limit == SEND_LIMIT || row.transfer == RECEIVES_MANY};
    u64 argument = call->arguments[row.limit_at], extension[3]; /* whose last word is the address */
    struct open_file socket;
    if (row.limit == MILLISECONDS) {
        limit.ns = (u64)MAX((i32)argument, 0) * NS_PER_MS;
    } else if (row.limit == TIMESPEC) {
        limit.ns = read_duration(tracee, argument);
    } else if (row.limit == RING_LIMIT) {
        if ((call->arguments[row.flags_at] & (RING_EXTENDED | RING_OTHER_TIME)) == RING_EXTENDED &&
            read_whole(tracee, argument, extension, sizeof extension))
            limit.ns = read_duration(tracee, extension[2]);
    } else if (row.limit != NO_LIMIT && descriptor_read(tracee, argument, &socket)) {
        limit.ns = row.limit == SEND_LIMIT ? socket.send_limit : socket.receive_limit;
        if (call->number == CALL_CONNECT && socket.is_local)
            limit.result = -EAGAIN;
    }
    return limit;
}

/* Short transfers */

struct cut {
    const struct tracee *tracee;
    const struct system_call *call;
    struct cut_row row;
    u64 done;
    u32 flags;
    struct msghdr message;
    struct open_file file;
    struct call_rest rest;
};

/* Makes the first piece that is not all done the second and third argument of the rest. */
static bool find_piece(struct cut *cut)
{
    const u64 *given = cut->call->arguments;
    u64 pieces[PIECES_MAX][2], vector = given[1], count = given[2], done = cut->done;
    if (cut->row.buffers == MESSAGE) {
        if (!read_whole(cut->tracee, given[1], &cut->message, sizeof cut->message))
            return false;
        vector = (uintptr_t)cut->message.msg_iov;
        count = cut->message.msg_iovlen;
    }
    if (cut->row.buffers == PLAIN) {
        memcpy(pieces[0], given + 1, sizeof pieces[0]);
        count = 1;
    } else if (count > PIECES_MAX ||
               !read_whole(cut->tracee, vector, pieces, count * sizeof *pieces)) {
        return false;
    }
    size_t i = 0;
    for (; i < count && done >= pieces[i][1]; i++)
        done -= pieces[i][1];
    if (i == count)
        return false;
    cut->rest.size = MIN(pieces[i][1] - done, TRANSFER_MAX - cut->done);
    cut->rest.call =
        (struct system_call){.arguments = {given[0], pieces[i][0] + done, cut->rest.size}};
    while (++i < count)
        cut->rest.is_last &= !pieces[i][1];
    return true;
}

static bool describe(struct cut *cut, size_t argument)
{
    return descriptor_read(cut->tracee, cut->call->arguments[argument], &cut->file);
}

/* /dev/zero, full, random and urandom. */
static bool is_endless_device(const struct stat *file)
{
    return S_ISCHR(file->st_mode) && major(file->st_rdev) == MEMORY_DEVICES &&
           minor(file->st_rdev) >= 5 && minor(file->st_rdev) <= 9;
}

/* They deliver whole pages before they look for signals. */
static enum rest_kind go_on_filling(struct cut *cut, bool has_begun)
{
    if ((!has_begun && cut->done % PAGE) || !find_piece(cut) || !describe(cut, 0) ||
        !is_endless_device(&cut->file.status))
        return REST_NONE;
    cut->rest.call.number = CALL_READ;
    return REST_GOES_ON;
}

static bool is_sound_socket(const struct open_file *file)
{
    return S_ISSOCK(file->status.st_mode) && file->blocks && !(file->events & (POLLERR | POLLHUP));
}

static enum rest_kind go_on_sending(struct cut *cut)
{
    struct system_call *rest = &cut->rest.call;
    bool waits = !(cut->flags & (cut->row.transfer == SENDS ? MSG_DONTWAIT : RWF_NOWAIT));
    if (!waits || !find_piece(cut) || !describe(cut, 0))
        return REST_NONE;
    mode_t mode = cut->file.status.st_mode;
    if (S_ISFIFO(mode) || S_ISCHR(mode)) {
        rest->number = CALL_WRITE;
        return cut->file.blocks || is_endless_device(&cut->file.status) ? REST_GOES_ON : REST_NONE;
    }
    if (!is_sound_socket(&cut->file))
        return REST_NONE;
    /* A call that has sent something raises no SIGPIPE. */
    rest->number = CALL_SENDTO;
    rest->arguments[3] = MSG_NOSIGNAL | (cut->row.transfer == SENDS ? cut->flags : 0);
    cut->rest.can_take_errors = !cut->file.is_local;
    return rest->arguments[3] & (MSG_OOB | MSG_ZEROCOPY | MSG_FASTOPEN) ? REST_LOST : REST_GOES_ON;
}

static enum rest_kind go_on_receiving(struct cut *cut)
{
    if ((cut->flags & (MSG_WAITALL | MSG_DONTWAIT | MSG_OOB | MSG_ERRQUEUE)) != MSG_WAITALL ||
        !find_piece(cut) || !describe(cut, 0) || !cut->file.is_stream || !cut->file.blocks ||
        (cut->file.events & (POLLERR | POLLPRI)))
        return REST_NONE;
    /* Passed descriptors end the call, and the room for them is no longer known. Only TCP waits to
     * peek. */
    if (cut->file.is_local && ((cut->flags & MSG_PEEK) || cut->message.msg_controllen ||
                               (cut->message.msg_flags & MSG_CTRUNC)))
        return REST_NONE;
    if ((cut->flags & MSG_PEEK) || (cut->file.is_local && cut->message.msg_control))
        return cut->file.events & POLLHUP ? REST_NONE : REST_LOST;
    cut->rest.call.number = CALL_RECVFROM;
    cut->rest.call.arguments[3] = cut->flags;
    cut->rest.can_take_errors = !cut->file.is_local;
    return REST_GOES_ON;
}

/* The same call again, for what is left of the count in one of its arguments. */
static enum rest_kind go_on_with_count(struct cut *cut, size_t argument, u64 count)
{
    cut->rest.size = cut->rest.call.arguments[argument] = count - cut->done;
    return cut->done < count ? REST_GOES_ON : REST_NONE;
}

/* The kernel has moved the offsets on. Going on at the limit of a file's size would raise SIGXFSZ.
 */
static enum rest_kind go_on_copying(struct cut *cut)
{
    bool is_sendfile = cut->call->number == CALL_SENDFILE;
    size_t count_at = is_sendfile ? 3 : 4;
    struct rlimit largest = {RLIM_INFINITY, RLIM_INFINITY};
    prlimit(cut->tracee->pid, RLIMIT_FSIZE, NULL, &largest);
    if (!describe(cut, is_sendfile ? 1 : 0) ||
        !(S_ISREG(cut->file.status.st_mode) || S_ISBLK(cut->file.status.st_mode) ||
          is_endless_device(&cut->file.status)) ||
        !describe(cut, is_sendfile ? 0 : 2))
        return REST_NONE;
    const struct stat *to = &cut->file.status;
    if (S_ISFIFO(to->st_mode) || (S_ISSOCK(to->st_mode) && !is_sound_socket(&cut->file)) ||
        (S_ISCHR(to->st_mode) && !cut->file.blocks) ||
        (S_ISREG(to->st_mode) && (rlim_t)to->st_size >= largest.rlim_cur))
        return REST_NONE;
    return go_on_with_count(cut, count_at, MIN(cut->call->arguments[count_at], TRANSFER_MAX));
}

static bool is_sound_message(const struct tracee *tracee, u64 address)
{
    struct msghdr message;
    struct iovec pieces[PIECES_MAX];
    if (!read_whole(tracee, address, &message, sizeof message) || message.msg_iovlen > PIECES_MAX)
        return false;
    if (message.msg_iovlen && !read_whole(tracee, (uintptr_t)message.msg_iov, pieces,
                                          message.msg_iovlen * sizeof *pieces))
        return false;
    for (size_t i = 0; i < message.msg_iovlen; i++)
        if (pieces[i].iov_len && !read_whole(tracee, (uintptr_t)pieces[i].iov_base, &(u8){0}, 1))
            return false;
    return true;
}

static enum rest_kind go_on_with_messages(struct cut *cut)
{
    bool sends = cut->row.transfer == SENDS_MANY;
    u64 count = MIN((u32)cut->call->arguments[2], sends ? PIECES_MAX : UINT32_MAX);
    if (cut->done >= count || (cut->flags & (MSG_DONTWAIT | MSG_WAITFORONE)) || !describe(cut, 0) ||
        !cut->file.blocks || (sends && !is_sound_socket(&cut->file)))
        return REST_NONE;
    struct timespec left;
    if (!sends && read_whole(cut->tracee, cut->call->arguments[4], &left, sizeof left) &&
        !left.tv_sec && !left.tv_nsec)
        return REST_NONE;
    if (cut->file.is_stream &&
        (sends || (cut->flags & MSG_WAITALL))) /* the last may be short too */
        return REST_LOST;
    cut->rest.call.arguments[1] += cut->done * sizeof(struct mmsghdr);
    /* A bad one has ended the call, and left its error in the socket for the next. */
    if (!sends && !is_sound_message(cut->tracee, cut->rest.call.arguments[1]))
        return REST_NONE;
    cut->rest.can_take_errors = !sends;
    return go_on_with_count(cut, 2, count);
}

static enum rest_kind go_on(struct cut *cut, bool has_begun)
{
    const u64 *given = cut->call->arguments;
    u64 *rest = cut->rest.call.arguments;
    switch (cut->row.transfer) {
    case FILLS:
        return go_on_filling(cut, has_begun);
    case RANDOM:
        rest[0] += cut->done;
        return go_on_with_count(cut, 1, MIN(given[1], TRANSFER_MAX));
    case WRITES:
    case SENDS:
        return go_on_sending(cut);
    case RECEIVES:
        return go_on_receiving(cut);
    case COPIES:
        return go_on_copying(cut);
    case SENDS_MANY:
    case RECEIVES_MANY:
        return go_on_with_messages(cut);
    case COLLECTS:
        rest[2] -= cut->done;
        rest[3] += cut->done * AIO_EVENT_SIZE;
        return go_on_with_count(cut, 1, given[1]);
    case SUBMITS: /* waiting again returns at once if there was no need */
        rest[1] = 0;
        cut->rest.size = 1;
        return (cut->flags & RING_WAITS) && (u32)given[2] && cut->done == (u32)given[1]
                   ? REST_GOES_ON
                   : REST_NONE;
    default:
        return REST_NONE;
    }
}

struct call_rest cut_call_rest(const struct tracee *tracee, const struct system_call *call,
                               bool has_begun)
{
    struct cut cut = {.tracee = tracee,
                      .call = call,
                      .row = row_of(call),
                      .done = (u64)call->result,
                      .rest = {.call = *call, .is_last = true}};
    cut.flags = cut.row.flags_at == NO_ARGUMENT ? 0 : (u32)call->arguments[cut.row.flags_at];
    if (cut.done < TRANSFER_MAX && (cut.done || cut.row.transfer == SUBMITS))
        cut.rest.kind = go_on(&cut, has_begun);
    return cut.rest;
}

bool cut_call_fall_back(const struct system_call *call, struct system_call *rest)
{
    if (call->number != CALL_WRITE)
        return false;
    rest->number = CALL_WRITE;
    return true;
}
