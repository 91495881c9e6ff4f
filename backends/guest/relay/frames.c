/* What the relay does with each frame of the guest's. */
#include "backends/guest/relay/relay.h"
#include "base/fd.h"

#include <time.h>

struct relay relay;

void relay_send_clock(void) {
    struct timespec now;
    if (clock_gettime(CLOCK_REALTIME, &now) == 0)
        link_send(&relay.link, (struct frame){.kind = FRAME_CLOCK}, (struct bytes){&now, sizeof now});
}

static bool greet(void) {
    if (relay.has_said_hello) return false;
    relay_send_clock();
    link_send(&relay.link, (struct frame){.kind = FRAME_SETUP}, relay.setup);
    return relay.has_said_hello = true;
}

static bool report_ready(struct bytes facts) {
    struct message message = {.kind = MESSAGE_GUEST_UP};
    if (!relay.has_said_hello || relay.is_ready) return false;
    error_set(&message.error, 0, "%s", text_slice(facts.data, facts.length));
    relay.is_ready = true;
    return fd_send(relay.channel, &message, sizeof message, -1);
}

static bool on_frame(const struct frame *frame, struct bytes payload) {
    switch (frame->kind) {
    case FRAME_HELLO: return greet();
    case FRAME_READY: return report_ready(payload);
    case FRAME_CONNECT: return relay.is_ready && ports_connect(&relay.ports, frame);
    case FRAME_ENDED:
    case FRAME_MESSAGE: return sessions_on_frame(frame, payload);
    default: return false;
    }
}

void relay_init(int link, int channel) {
    relay.link.fd = link;
    relay.link.max_payload = MAX_DATA_BYTES;
    relay.link.on_frame = on_frame;
    relay.link.on_write_error = sessions_note_write_error;
    relay.ports.link = &relay.link;
    relay.channel = channel;
}
