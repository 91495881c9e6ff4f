/* Hooks for the calls that name a network peer. */
#include "shim/shim.h"

#include <netdb.h>
#include <sys/un.h>

enum { MAX_NAME = 256 };

static void note_connect(const struct sockaddr *peer, socklen_t size, int errnum) {
    /* A connect in progress counts as a success, unless getsockopt later reports a failure. */
    if (errnum == EINPROGRESS) errnum = 0;
    bool was_read =
        !errnum || errnum == ENOENT || errnum == EACCES || errnum == ENETUNREACH || errnum == ECONNREFUSED;
    if (!was_read || size <= sizeof peer->sa_family) return;
    if (peer->sa_family == AF_INET && size >= sizeof(struct sockaddr_in))
        note_bytes(ACTION_CONNECT, peer, offsetof(struct sockaddr_in, sin_zero), errnum);
    if (peer->sa_family == AF_INET6 && size >= offsetof(struct sockaddr_in6, sin6_scope_id))
        note_bytes(ACTION_CONNECT, peer, offsetof(struct sockaddr_in6, sin6_scope_id), errnum);
    if (peer->sa_family != AF_UNIX || size > sizeof(struct sockaddr_un)) return;
    /* The path need not end in a NUL. */
    const char *given = ((const struct sockaddr_un *)peer)->sun_path;
    char path[sizeof(struct sockaddr_un)];
    size_t length = 0;
    for (; length < size - sizeof peer->sa_family && given[length]; length++) path[length] = given[length];
    path[length] = '\0';
    note_path(ACTION_CONNECT_UNIX, AT_FDCWD, path, errnum);
}

static int call_redirected(address_call *next, int fd, const struct sockaddr *address, socklen_t size) {
    if (!next) errno = ENOSYS;
    int result = next ? next(fd, address, size) : -1;
    return result < 0 && errno == REDIRECT_ERRNO ? redirect_address(next, fd, address, size) : result;
}

EXPORTED(int, connect, (int fd, const struct sockaddr *peer, socklen_t size)) {
    int result = call_redirected(NEXT(connect), fd, peer, size);
    note_connect(peer, size, result < 0 ? errno : 0);
    return result;
}

EXPORTED(int, bind, (int fd, const struct sockaddr *address, socklen_t size)) {
    int result = 0;
    do result = call_redirected(NEXT(bind), fd, address, size);
    while (result < 0 && errno == EINTR);
    return result;
}

EXPORTED(int, getaddrinfo,
         (const char *name, const char *service, const struct addrinfo *hints, void *found)) {
    __typeof__(&hook_getaddrinfo) next = NEXT(getaddrinfo);
    int result = next ? next(name, service, hints, found) : EAI_FAIL;
    bool unresolved = result == EAI_AGAIN || result == EAI_NONAME;
    if (name && (!result || unresolved) && !(hints && hints->ai_flags & AI_NUMERICHOST))
        note_bytes(ACTION_RESOLVE, name, length_of(name, MAX_NAME), result ? ENETUNREACH : 0);
    return result;
}

/* Catches the result of a non-blocking connect. SO_PEERNAME still gives the peer of a refused socket. */
EXPORTED(int, getsockopt, (int fd, int level, int name, void *value, socklen_t *size)) {
    static const socklen_t sizes[] = {sizeof(struct sockaddr_in6), sizeof(struct sockaddr_in)};
    __typeof__(&hook_getsockopt) next = NEXT(getsockopt);
    if (!next) errno = ENOSYS;
    int result = next ? next(fd, level, name, value, size) : -1, saved = errno;
    if (result || level != SOL_SOCKET || name != SO_ERROR || *size != sizeof(int) ||
        *(int *)value != ECONNREFUSED || note_is_quiet())
        return result;
    struct sockaddr_in6 peer;
    for (size_t i = 0; i < COUNT(sizes); i++)
        if (next(fd, SOL_SOCKET, SO_PEERNAME, &peer, &(socklen_t){sizes[i]}) == 0) {
            note_connect((struct sockaddr *)&peer, sizes[i], ECONNREFUSED);
            break;
        }
    errno = saved;
    return result;
}
