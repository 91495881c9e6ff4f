#include "runner/control/client.h"

#include "base/fd.h"
#include "runner/control/challenge.h"

#include <poll.h>
#include <sys/socket.h>

static bool lost(const struct running *run, int errnum, struct error *err) {
    error_set(err, 0, errnum == ESRCH ? "run %.8s has ended" : "run %.8s does not answer", run->id);
    return err->errnum = errnum, false;
}

static bool receive(const struct running *run, int connection, struct bytes *out, struct error *err) {
    char *input = arena_alloc(MAX_CONTROL_BYTES, 1);
    if (poll(&(struct pollfd){connection, POLLIN, 0}, 1, CONTROL_MILLISECONDS) != 1)
        return lost(run, ETIMEDOUT, err);
    ssize_t length = recv(connection, input, MAX_CONTROL_BYTES, 0);
    *out = (struct bytes){input, (size_t)length};
    return length > 0 || lost(run, ESRCH, err);
}

static bool take_reply(struct bytes input, const char **note, struct error *err) {
    struct control_reply reply;
    if (!control_decode_reply(input, &reply, err)) return false;
    *note = reply.text;
    return !reply.has_failed || error_set(err, 0, "%s", reply.text);
}

static bool converse(const struct running *run, int connection, struct control_request *request,
                     const char **note, struct error *err) {
    struct bytes input = {0};
    pid_t holder = 0;
    if (!receive(run, connection, &input, err)) return false;
    if (input.length != sizeof holder) return take_reply(input, note, err) && lost(run, ESRCH, err);
    memcpy(&holder, input.data, sizeof holder);
    if (!(request->nonce = challenge_answer(holder)))
        return error_set(err, 0,
                         "a run cannot be controlled from inside a sandbox or another PID namespace; use a "
                         "terminal outside");
    const struct bytes encoded = control_encode_request(request);
    if (encoded.length > MAX_CONTROL_BYTES) return error_set(err, 0, "the request is larger than 64 KiB");
    if (send(connection, encoded.data, encoded.length, MSG_NOSIGNAL) < 0) return lost(run, ESRCH, err);
    return receive(run, connection, &input, err) && take_reply(input, note, err);
}

int control_ask(const char *state, const struct running *run, struct control_request *request,
                const char **note, struct error *err) {
    if (running_is_stopped(run)) {
        error_set(err, 0, "run %.8s is stopped; continue it with fg, or end it with aasm stop", run->id);
        return err->errnum = ETIMEDOUT, -1;
    }
    SCOPED_FD connection = running_connect(state, run);
    if (connection >= 0) return converse(run, connection, request, note, err) ? fd_take(&connection) : -1;
    if (errno == ENOENT || errno == ECONNREFUSED || errno == EAGAIN)
        lost(run, errno == EAGAIN ? ETIMEDOUT : ESRCH, err);
    else
        error_set(err, errno, "connect to run %.8s", run->id);
    return -1;
}
