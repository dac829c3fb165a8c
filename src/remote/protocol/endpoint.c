#include "remote/protocol/endpoint.h"

#include <errno.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/file.h"

static struct error *listen_at(struct endpoint *endpoint, const struct sockaddr *address,
                               socklen_t size, const char *name)
{
    AUTO_CLOSE int fd = socket(address->sa_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd >= 0)
        setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int));
    if (fd < 0 || bind(fd, address, size) != 0 || listen(fd, 4) != 0)
        return error_system(errno, "cannot listen on %s", name);
    endpoint->listener = fd;
    fd = -1;
    return NULL;
}

static struct error *open_unix(struct endpoint *endpoint, const char *path)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    if (!*path || strlen(path) >= sizeof address.sun_path)
        return error_usage("a socket's path must have 1 to %zu bytes", sizeof address.sun_path - 1);
    memcpy(address.sun_path, path, strlen(path));
    endpoint->kind = ENDPOINT_UNIX;
    snprintf(endpoint->name, sizeof endpoint->name, "%s", path);
    mode_t usual = umask(0177);
    struct error *error = listen_at(endpoint, (struct sockaddr *)&address, sizeof address, path);
    umask(usual);
    if (error && error_number(error) == EADDRINUSE)
        return error_remedy(error, "that file exists: remove it, or name another");
    return error;
}

static bool is_loopback(const struct sockaddr *address)
{
    if (address->sa_family == AF_INET6)
        return IN6_IS_ADDR_LOOPBACK(&((const struct sockaddr_in6 *)address)->sin6_addr);
    return ntohl(((const struct sockaddr_in *)address)->sin_addr.s_addr) >> 24 == IN_LOOPBACKNET;
}

static struct error *name_listener(struct endpoint *endpoint)
{
    struct sockaddr_storage bound = {0};
    socklen_t size = sizeof bound;
    char host[80], port[8];
    if (getsockname(endpoint->listener, (struct sockaddr *)&bound, &size) != 0 ||
        getnameinfo((struct sockaddr *)&bound, size, host, sizeof host, port, sizeof port,
                    NI_NUMERICHOST | NI_NUMERICSERV) != 0)
        return error_system(errno, "cannot tell which port was chosen");
    snprintf(endpoint->name, sizeof endpoint->name,
             bound.ss_family == AF_INET6 ? "[%s]:%s" : "%s:%s", host, port);
    return NULL;
}

/* Names are never looked up: what the server exposes must not depend on a resolver. */
static struct error *resolve(const char *address, const char *port, struct addrinfo **found)
{
    size_t length = (size_t)(port - 1 - address);
    bool has_brackets = length >= 2 && address[0] == '[' && address[length - 1] == ']';
    AUTO_FREE char *host = strndup(address + has_brackets, length - 2 * has_brackets);
    TRY_ALLOC(host);
    size_t digits = strspn(port, "0123456789");
    if (!digits || port[digits] || strtoull(port, NULL, 10) > UINT16_MAX)
        return error_usage("'%s' is not a port: give 1 to 65535, or 0 for any free one", port);
    struct addrinfo hints = {.ai_flags = AI_NUMERICHOST | AI_NUMERICSERV,
                             .ai_socktype = SOCK_STREAM};
    bool is_local = !*host || same_text(host, "localhost");
    if (getaddrinfo(is_local ? "127.0.0.1" : host, port, &hints, found) != 0)
        return error_usage("'%s' is neither localhost nor a numeric address", host);
    return NULL;
}

static struct error *open_tcp(struct endpoint *endpoint, const char *address,
                              const struct addrinfo *found, bool allows_remote,
                              struct warnings *warnings)
{
    bool is_exposed = !is_loopback(found->ai_addr);
    if (is_exposed && !allows_remote)
        return error_remedy(
            error_usage("%s is not a loopback address, and the protocol has no authentication",
                        address),
            "use ssh with '-' or a forwarded port, or pass --allow-remote");
    if (is_exposed)
        warnings_add(warnings,
                     "whoever can reach %s can run any code as you: the protocol has no "
                     "authentication and no encryption",
                     address);
    endpoint->kind = ENDPOINT_TCP;
    struct error *error = listen_at(endpoint, found->ai_addr, found->ai_addrlen, address);
    if (error)
        return error_remedy(error, "':0' takes any free port on loopback");
    return name_listener(endpoint);
}

struct error *endpoint_open(struct endpoint *endpoint, const char *address, bool allows_remote,
                            struct warnings *warnings)
{
    *endpoint = (struct endpoint){.kind = ENDPOINT_STDIO, .listener = -1, .name = "-"};
    if (same_text(address, "-"))
        return NULL;
    const char *colon = strrchr(address, ':');
    if (!colon || strchr(address, '/'))
        return open_unix(endpoint, address);
    struct addrinfo *found = NULL;
    TRY(resolve(address, colon + 1, &found));
    struct error *error = open_tcp(endpoint, address, found, allows_remote, warnings);
    freeaddrinfo(found);
    return error;
}

static bool is_welcome(const struct endpoint *endpoint, int client)
{
    if (endpoint->kind == ENDPOINT_TCP)
        return setsockopt(client, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int)) == 0 &&
               setsockopt(client, SOL_SOCKET, SO_KEEPALIVE, &(int){1}, sizeof(int)) == 0;
    struct ucred peer;
    socklen_t size = sizeof peer;
    return getsockopt(client, SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 &&
           (peer.uid == geteuid() || peer.uid == 0);
}

struct error *endpoint_accept(struct endpoint *endpoint, int quit_fd, int *client)
{
    for (*client = -1; *client < 0;) {
        struct pollfd fds[] = {{endpoint->listener, POLLIN, 0}, {quit_fd, POLLIN, 0}};
        if (poll(fds, COUNT_OF(fds), -1) < 0 && errno != EINTR)
            return error_system(errno, "cannot wait for a debugger");
        if (fds[1].revents)
            break;
        *client = accept4(endpoint->listener, NULL, NULL, SOCK_CLOEXEC);
        if (*client < 0 && errno != EAGAIN && errno != ECONNABORTED && errno != EINTR)
            return error_system(errno, "cannot accept a debugger on %s", endpoint->name);
        if (*client >= 0 && !is_welcome(endpoint, *client))
            fd_close(client);
    }
    return NULL;
}

void endpoint_close(struct endpoint *endpoint)
{
    if (endpoint->listener >= 0 && endpoint->kind == ENDPOINT_UNIX)
        unlink(endpoint->name);
    fd_close(&endpoint->listener);
}
