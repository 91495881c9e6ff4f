#include "backends/linux/file_mediator/client.h"

#include "backends/linux/file_mediator/execs.h"
#include "backends/linux/file_mediator/resolve.h"
#include "base/fd.h"

#include <fcntl.h>
#include <poll.h>
#include <stdio.h>

struct guard_request *client_request(enum guard_request_kind kind, const char *path, const char *text) {
    struct guard_request *request = NEW(struct guard_request);
    request->kind = kind;
    snprintf(request->path, sizeof request->path, "%s", path);
    snprintf(request->text, sizeof request->text, "%s", text ? text : "");
    return request;
}

/* The supervisor may be stopped, and init must still be able to end the sandbox. */
static bool await(short event) {
    struct pollfd sources[] = {{file_mediator.channel, event, 0},
                               {file_mediator.launch_channel, POLLRDHUP, 0}};
    return TEMP_FAILURE_RETRY(poll(sources, COUNT(sources), -1)) > 0 && !sources[1].revents;
}

static bool send_part(const struct guard_request *request, size_t length, int fd) {
    return await(POLLOUT) && fd_send(file_mediator.channel, request, length, fd);
}

/* If it is lost, init is about to end the sandbox. */
void client_send(const struct guard_request *request) { send_part(request, sizeof *request, -1); }

void client_send_use(const struct path_use *use) {
    struct guard_request request = {REQUEST_USED, .mode = use->kind, .action = use->outlook};
    snprintf(request.path, sizeof request.path, "%s", use->path);
    send_part(&request, offsetof(struct guard_request, path) + strlen(request.path), -1);
}

const struct guard_reply *client_ask(const struct guard_request *request, int *fd) {
    struct guard_reply *reply = NEW(struct guard_reply);
    SCOPED_FD mounts = request->kind >= REQUEST_VIEW_OPEN
                           ? openat(file_mediator.proc, "self/ns/mnt", O_RDONLY | O_CLOEXEC)
                           : -1;
    int received = -1;
    if (!send_part(request, sizeof *request, mounts) || !await(POLLIN) ||
        fd_receive(file_mediator.channel, reply, sizeof *reply, &received) != sizeof *reply)
        *reply = (struct guard_reply){.errnum = EPIPE, .text = "the supervisor is gone"};
    keep_fd(received);
    if (fd) *fd = received;
    return reply;
}

int client_forward(const struct notif *notif) {
    const struct guard_request request = {
        REQUEST_FORWARD, .exec = file_mediator.exec ? (uint32_t)file_mediator.exec->number : 0,
        .notif = notif->request};
    return send_part(&request, offsetof(struct guard_request, path), -1) ? ANSWERED : EPERM;
}

struct repository_rules client_repository(enum guard_request_kind kind, const char *path,
                                          const char *git_dir) {
    struct repository_rules found = {0};
    struct codec codec = {0};
    struct error err;
    int fd = -1;
    const struct guard_reply *reply = client_ask(client_request(kind, path, git_dir), &fd);
    if (reply->errnum) return (struct repository_rules){.problem = reply->text};
    if (bytes_unseal(fd, &codec.input, &err)) {
        code_repository_rules(&codec, &found);
        if (codec_finish(&codec, &err)) return found;
    }
    return (struct repository_rules){.problem = text_format("%s", err.text)};
}
