/* What a hostile guest sends the relay, and what a hostile relay sends the supervisor. */
#include "backends/guest/relay/relay.h"
#include "backends/guest/session.h"
#include "base/fd.h"
#include "tests/fuzz/common/input.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/socket.h>

static void check_event(struct message *message, bool has_started) {
    const struct exec_event event = guest_session_event_of(message, has_started);
    REQUIRE(has_started == (event.kind != EXEC_STARTED && event.kind != EXEC_FAILED));
    REQUIRE(event.kind != EXEC_STOPPED || (event.signal >= SIGSTOP && event.signal <= SIGTTOU));
    REQUIRE(event.exit.signal >= 0 && event.exit.signal < NSIG && event.exit.code >= 0 &&
            event.exit.code <= UINT8_MAX);
    if (event.kind != EXEC_FAILED) return;
    REQUIRE(event.result != START_RUNNING && event.error->code == ERROR_MAY_HAVE_STARTED);
    REQUIRE(!strpbrk(event.error->text, "\033\n\r"));
}

/* Returns the supervisor's end of a session that has input, output and a socket, and has been started. */
static int start_session(void) {
    static const enum descriptor_kind kinds[] = {DESCRIPTOR_INPUT, DESCRIPTOR_OUTPUT, DESCRIPTOR_SOCKET};
    int ends[2];
    REQUIRE(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends) == 0);
    sessions_add(ends[1]);
    for (size_t i = 0; i <= COUNT(kinds); i++) {
        const bool is_plan = i == COUNT(kinds);
        SCOPED_FD fd =
            is_plan ? bytes_seal((struct bytes){"plan", 4}) : open("/dev/null", O_RDWR | O_CLOEXEC);
        const struct message message = {is_plan ? MESSAGE_PLAN : MESSAGE_DESCRIPTOR,
                                        .value = is_plan ? 0 : (int)kinds[i]};
        REQUIRE(fd_send(ends[0], &message, sizeof message, fd));
        session_on_message(relay.sessions);
    }
    REQUIRE(relay.sessions->state == SESSION_STARTING);
    return ends[0];
}

static bool (*relays_handler)(const struct frame *frame, struct bytes payload);

/* A valid port would be dialled on this machine. */
static bool on_frame_without_dialling(const struct frame *frame, struct bytes payload) {
    struct frame changed = *frame;
    if (frame->kind == FRAME_CONNECT && frame->value > 0 && frame->value <= UINT16_MAX) changed.value = 0;
    return relays_handler(&changed, payload);
}

void fuzz(struct bytes input) {
    struct message message = {0};
    int channel[2];
    REQUIRE(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, channel) == 0);
    memset(&relay, 0, sizeof relay);
    relay_init(-1, channel[1]);
    relays_handler = relay.link.on_frame;
    relay.link.on_frame = on_frame_without_dialling;
    SCOPED_FD supervisors = start_session();
    for (size_t at = 0, step = 1; at < input.length && !relay.link.failure; at += step, step = step * 3 + 1) {
        link_receive(&relay.link, (struct bytes){(const char *)input.data + at,
                                                 step < input.length - at ? step : input.length - at});
        link_poll(&relay.link, &(struct pollfd){.fd = -1}, 1, 0);
        sessions_finish();
    }
    for (bool has_started = false; read(supervisors, &message, sizeof message) == sizeof message;
         has_started = true)
        check_event(&message, has_started);
    if (relay.sessions->state) close(relay.sessions->channel);
    link_close(&relay.link);
    close(channel[0]), close(channel[1]);

    if (input.length)
        memcpy(&message, input.data,
               input.length < offsetof(struct message, alone) ? input.length
                                                              : offsetof(struct message, alone));
    check_event(memcpy(NEW(struct message), &message, sizeof message), true);
    check_event(&message, false);
}
