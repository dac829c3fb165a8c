/* Where the server listens: standard input and output, a Unix socket, or a TCP port. */
#pragma once

#include "base/warnings.h"

struct endpoint {
    enum { ENDPOINT_STDIO, ENDPOINT_UNIX, ENDPOINT_TCP } kind;
    int listener;   /* -1 when there is none */
    char name[160]; /* as a debugger would be given it, with the port that was chosen */
};

/* `address` is "-", "[HOST]:PORT" or a path. A host that is not loopback needs `allows_remote`,
 * and gives a warning. Close the endpoint after a failure too. */
MUST_CHECK struct error *endpoint_open(struct endpoint *endpoint, const char *address,
                                       bool allows_remote, struct warnings *warnings);
/* Waits for a client of this user, where that can be told. `*client` is -1 if `quit_fd` polled
 * readable first. Not for ENDPOINT_STDIO. */
MUST_CHECK struct error *endpoint_accept(struct endpoint *endpoint, int quit_fd, int *client);
/* Stops listening, and removes a Unix socket. */
void endpoint_close(struct endpoint *endpoint);
