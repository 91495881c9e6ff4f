#include "backends/guest/relay/relay.h"
#include "base/fd.h"
#include "base/os/clock.h"

#include <signal.h>
#include <stdio.h>
#include <sys/signalfd.h>

enum {
    SOURCE_CHANNEL,
    SOURCE_SIGNALS,
    SOURCE_LOG,
    FIRST_SESSION_SOURCE,
    FIRST_PORT_SOURCE = FIRST_SESSION_SOURCE + MAX_SESSIONS
};
enum { CLOCK_MILLISECONDS = 5000, LAST_WORDS_MILLISECONDS = 100, LAST_LOG_READS = 64 };

static bool receive_plan(struct runtime_plan *plan, struct error *err) {
    struct message message;
    struct bytes encoded;
    SCOPED_FD sealed = -1;
    if (fd_receive(RELAY_CHANNEL, &message, sizeof message, &sealed) != sizeof message ||
        message.kind != MESSAGE_PLAN)
        return error_set(err, 0, "aasm-relay is started by \"aasm run\", and has no use by itself");
    return bytes_unseal(sealed, &encoded, err) && runtime_plan_decode(encoded, plan, err);
}

static int watch_signals(void) {
    sigset_t watched, blocked;
    sigemptyset(&watched);
    sigaddset(&watched, SIGCHLD);
    sigaddset(&watched, SIGWINCH);
    blocked = watched;
    sigaddset(&blocked, SIGPIPE);
    sigaddset(&blocked, SIGXFSZ);
    return sigprocmask(SIG_BLOCK, &blocked, NULL) == 0 ? signalfd(-1, &watched, SFD_CLOEXEC) : -1;
}

static bool lift_limit(unsigned resource) {
    struct rlimit limit;
    return getrlimit(resource, &limit) == 0 &&
           setrlimit(resource, &(struct rlimit){limit.rlim_max, limit.rlim_max}) == 0;
}

static void on_channel(void) {
    struct message message;
    SCOPED_FD fd = -1;
    errno = 0;
    if (fd_receive(RELAY_CHANNEL, &message, sizeof message, &fd) != sizeof message)
        relay.is_done = errno != EMFILE;
    else if (message.kind == MESSAGE_EXEC)
        sessions_add(fd_take(&fd));
    else if (message.kind == MESSAGE_LISTEN)
        ports_listen(&relay.ports, (uint16_t)message.value);
    else if (message.kind == MESSAGE_LISTEN_IN_GUEST)
        link_send(&relay.link, (struct frame){FRAME_LISTEN, .value = message.value}, (struct bytes){0});
}

static void on_signal(int signals) {
    struct signalfd_siginfo signal;
    if (read(signals, &signal, sizeof signal) != sizeof signal) return;
    if (signal.ssi_signo == SIGWINCH) sessions_resize();
    if (runtime_has_ended() && !relay.link.failure) relay.link.failure = "it has ended";
}

static void serve_once(int signals, int *log) {
    static struct pollfd sources[FIRST_PORT_SOURCE + MAX_LISTENERS];
    const size_t listeners = relay.ports.count;
    sources[SOURCE_CHANNEL] = (struct pollfd){RELAY_CHANNEL, POLLIN, 0};
    sources[SOURCE_SIGNALS] = (struct pollfd){signals, POLLIN, 0};
    sources[SOURCE_LOG] = (struct pollfd){*log, POLLIN, 0};
    for (size_t i = 0; i < MAX_SESSIONS; i++) {
        const struct relay_session *session = &relay.sessions[i];
        sources[FIRST_SESSION_SOURCE + i] =
            (struct pollfd){session->state && !session->has_hung_up ? session->channel : -1, POLLIN, 0};
    }
    ports_watch(&relay.ports, sources + FIRST_PORT_SOURCE);
    link_poll(&relay.link, sources, FIRST_PORT_SOURCE + listeners, sessions_milliseconds(CLOCK_MILLISECONDS));
    sessions_finish();
    if (sources[SOURCE_LOG].revents && !runtime_read_log(*log)) fd_drop(log);
    if (sources[SOURCE_SIGNALS].revents) on_signal(signals);
    /* What the run's channel says comes first, so that a port is there when the program starts. */
    for (size_t i = 0; i < MAX_SESSIONS && !sources[SOURCE_CHANNEL].revents; i++)
        if (sources[FIRST_SESSION_SOURCE + i].revents && relay.sessions[i].state)
            session_on_message(&relay.sessions[i]);
    ports_accept(&relay.ports, sources + FIRST_PORT_SOURCE, listeners);
    if (sources[SOURCE_CHANNEL].revents) on_channel();
}

static bool serve(int signals, int log, struct error *err) {
    for (int64_t clock_sent = 0; !relay.is_done && !relay.link.failure;) {
        serve_once(signals, &log);
        if (!relay.is_ready || clock_boot_milliseconds() - clock_sent < CLOCK_MILLISECONDS) continue;
        relay_send_clock();
        clock_sent = clock_boot_milliseconds();
    }
    if (relay.is_done) return true;
    for (int i = 0; i < LAST_LOG_READS &&
                    poll(&(struct pollfd){log, POLLIN, 0}, 1, LAST_WORDS_MILLISECONDS) > 0 &&
                    runtime_read_log(log);)
        i++;
    const char *words = runtime_last_words();
    return error_set(err, 0, "%s%s%s", relay.link.failure, *words ? ", and printed: " : "", words);
}

static bool run(struct error *err) {
    struct runtime_plan plan = {0};
    int link = -1, log = -1, signals = watch_signals();
    /* A file server keeps many descriptors, and the guest's memory is a file. */
    if (signals < 0 || !lift_limit(RLIMIT_NOFILE) || !lift_limit(RLIMIT_FSIZE))
        return error_set(err, errno, "set up the relay");
    if (!receive_plan(&plan, err) || !runtime_start(&plan, &link, &log, err)) return false;
    if (plan.file_bytes) setrlimit(RLIMIT_FSIZE, &(struct rlimit){plan.file_bytes, plan.file_bytes});
    relay_init(link, RELAY_CHANNEL);
    relay.setup = plan.setup;
    return serve(signals, log, err);
}

/* Once we have exited, the sandbox's init ends the runtime. */
int main(void) {
    struct message failure = {.kind = MESSAGE_REFUSED};
    if (run(&failure.error)) return 0;
    if (!fd_send(RELAY_CHANNEL, &failure, sizeof failure, -1)) fprintf(stderr, "%s\n", failure.error.text);
    return STATUS_REFUSED;
}
