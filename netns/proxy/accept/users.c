#include "netns/proxy/accept/users.h"

#include "base/fd.h"
#include "netns/proxy/accept/sock_diag.h"

#include <stdio.h>
#include <sys/socket.h>

bool users_prepare(struct served_users *users, const struct endpoint *listening, struct error *err) {
    PUSH(&users->ids, geteuid());
    users->diag = sock_diag_open();
    return sock_diag_is_listening(users->diag, listening) ||
           error_set(err, 0,
                     "the kernel does not say which user a client is; as root, modprobe tcp_diag, or pass "
                     "--allow-user any if every user of this network may have the proxy's secrets");
}

bool users_admit(const struct proxy *proxy, int fd, const struct endpoint *client,
                 const struct endpoint *dialled) {
    char reason[ENDPOINT_TEXT_SIZE] = "its client is not an open socket of this machine", reply[512];
    uid_t user = 0;
    if (sock_diag_owner(proxy->users->diag, client, dialled, &user)) {
        EACH (id, &proxy->users->ids)
            if (*id == user) return true;
        snprintf(reason, sizeof reason, "user %u is not served; start aa-proxy with --allow-user %u", user,
                 user);
    }
    proxy_note(proxy, SUBJECT_CONNECTION, VERDICT_OTHER_USER, NULL, reason);
    int length = snprintf(reply, sizeof reply,
                          "HTTP/1.1 403 Forbidden\r\nContent-Length: %zu\r\nConnection: close\r\n"
                          "Proxy-Status: aa-proxy; details=\"%s\"\r\n\r\n%s\n",
                          strlen(reason) + 1, verdict_tokens[VERDICT_OTHER_USER], reason);
    send(fd, reply, (size_t)length, 0);
    /* Closing with an unread request resets the connection. After end of file, the reply is read first. */
    shutdown(fd, SHUT_WR);
    close(fd);
    return false;
}
