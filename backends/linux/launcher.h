/* The supervisor's end of the channel to aasm-launch. */
#pragma once

#include "backends/backend.h"
#include "backends/linux/launch/plan.h"
#include "backends/linux/launch/protocol.h"

struct launcher {
    struct process process;
    int channel;
    /* What it has sent; each is -1 until then. `init` and `program` are pidfds. */
    int init, network, terminal, listener, trace_buffer, program, mounts, guard, tmpfs;
};

#define LAUNCHER_NONE ((struct launcher){{0}, -1, -1, -1, -1, -1, -1, -1, -1, -1, -1})

const char *launcher_path(void);
/* Starts aasm-launch with the program's descriptors. It gets as far as it can, and then waits for a plan. */
MUST_USE bool launcher_spawn(struct launcher *launcher, const struct stdio *stdio, const strings *flags,
                             struct error *err);
/* For a caller that starts the launcher in another way: `*theirs` is the launcher's end. */
MUST_USE bool launcher_open_channel(struct launcher *launcher, int *theirs, struct error *err);

/* `fd` may be -1. */
MUST_USE bool launcher_send(const struct launcher *launcher, enum message_kind kind, int value, int fd,
                            struct error *err);
MUST_USE bool launcher_send_plan(const struct launcher *launcher, const struct launch_plan *plan,
                                 struct error *err);
/* Does not wait. It is lost only if the other end is gone, or is far behind. */
void launcher_post(int channel, enum message_kind kind, int value);
/* Puts the program's descriptors and terminal in a plan, which then points into `stdio`. */
void launcher_plan_stdio(struct launch_plan *plan, const struct stdio *stdio);
/* Of a MESSAGE_EXITED. */
struct exit_status launcher_exit(const struct message *message);
/* Receives until `*descriptor`, which is one of the members above, has come. */
MUST_USE bool launcher_await(struct launcher *launcher, const int *descriptor, struct error *err);
/* Lets the program's process go on, and waits for its exec. */
enum start_result launcher_release(struct launcher *launcher, struct error *err);
/* After a step of ours has failed: if the launcher failed first, its reason replaces `err`. Returns false. */
bool launcher_prefer_its_failure(struct launcher *launcher, struct error *err);
/* Makes a launcher that still waits for a plan exit, and collects the pidfd of any init that it made. */
void launcher_cancel(struct launcher *launcher);
/* Closes every descriptor. The process has to be reaped already. */
void launcher_close(struct launcher *launcher);
