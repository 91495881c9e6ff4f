/* aasm-guest [--link-is-input] */
#include "backends/guest/init/init.h"
#include "base/fd.h"

#include <fcntl.h>
#include <grp.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/reboot.h>
#include <sys/signalfd.h>
#include <sys/utsname.h>

enum { SOURCE_CHILDREN, FIRST_SESSION_SOURCE, FIRST_PORT_SOURCE = FIRST_SESSION_SOURCE + MAX_SESSIONS };

static struct guest_link host;
static struct ports ports = {&host, .last_stream = GUESTS_STREAM};
bool is_machine;

/* The relay reports what the console shows. */
static _Noreturn void give_up(const char *why) {
    fprintf(stderr, "%s\n", why);
    if (is_machine) reboot(RB_AUTOBOOT);
    _exit(STATUS_REFUSED);
}

static bool write_map(const char *name, const char *text, struct error *err) {
    SCOPED_FD fd = open(text_format("/proc/self/%s", name), O_WRONLY | O_CLOEXEC);
    return (fd >= 0 && fd_write_all(fd, text, strlen(text))) || error_set(err, errno, "write %s", name);
}

/* Rootless gVisor knows the user as root. A user namespace gives the ids back. */
static bool take_users_ids(const struct guest_setup *setup, struct error *err) {
    if (setgroups(1, &(gid_t){UNMAPPED_GROUP}) < 0 || unshare(CLONE_NEWUSER) < 0)
        return error_set(err, errno, "make a user namespace");
    /* Not every gVisor has this file, or needs it. */
    (void)!write_map("setgroups", "deny", err);
    return write_map("uid_map", text_format("%u 0 1", setup->uid), err) &&
           write_map("gid_map", text_format("%u 0 1", setup->gid), err);
}

static void set_up(struct bytes encoded) {
    struct guest_setup setup;
    struct utsname system = {0};
    struct error err;
    if (!guest_setup_decode(encoded, &setup, &err)) give_up(err.text);
    (void)!sethostname(setup.host_name, strlen(setup.host_name));
    if (!(is_machine ? machine_set_up(&setup, &err) : take_users_ids(&setup, &err))) give_up(err.text);
    prctl(PR_SET_DUMPABLE, 0, 0, 0, 0);
    uname(&system);
    const char *facts = text_format("%s %s", system.release, system.machine);
    link_send(&host, (struct frame){.kind = FRAME_READY}, (struct bytes){facts, strlen(facts)});
}

static bool on_frame(const struct frame *frame, struct bytes payload) {
    struct timespec now;
    switch (frame->kind) {
    case FRAME_SETUP: set_up(payload); return true;
    case FRAME_CLOCK:
        if (is_machine && payload.length == sizeof now)
            machine_set_clock(*(struct timespec *)memcpy(&now, payload.data, sizeof now));
        return true;
    case FRAME_LISTEN: ports_listen(&ports, (uint16_t)frame->value); return true;
    case FRAME_CONNECT: return ports_connect(&ports, frame);
    case FRAME_START: sessions_start(&host, frame, payload); return true;
    default: sessions_on_frame(&host, frame, payload); return true;
    }
}

static int watch_children(void) {
    sigset_t all, child;
    sigfillset(&all);
    sigemptyset(&child);
    sigaddset(&child, SIGCHLD);
    return sigprocmask(SIG_BLOCK, &all, NULL) == 0 ? signalfd(-1, &child, SFD_CLOEXEC) : -1;
}

static void serve_once(int children) {
    static struct pollfd sources[FIRST_PORT_SOURCE + MAX_LISTENERS];
    const size_t listeners = ports.count;
    struct signalfd_siginfo signal;
    sources[SOURCE_CHILDREN] = (struct pollfd){children, POLLIN, 0};
    sessions_watch(sources + FIRST_SESSION_SOURCE);
    ports_watch(&ports, sources + FIRST_PORT_SOURCE);
    link_poll(&host, sources, FIRST_PORT_SOURCE + listeners, -1);
    if (sources[SOURCE_CHILDREN].revents && read(children, &signal, sizeof signal) < 0)
        give_up("cannot read signals");
    sessions_serve(&host, sources + FIRST_SESSION_SOURCE);
    ports_accept(&ports, sources + FIRST_PORT_SOURCE, listeners);
}

int main(int argc, char **argv) {
    struct error err;
    if (getpid() != 1) {
        fputs("aasm-guest is started by \"aasm run\", and has no use by itself\n", stderr);
        return STATUS_USAGE;
    }
    is_machine = argc < 2 || !text_equal(argv[1], "--link-is-input");
    host.max_payload = MAX_SEALED_BYTES;
    host.on_frame = on_frame;
    if (is_machine && !machine_boot(&host.fd, &err)) give_up(err.text);
    int children = watch_children();
    if (children < 0 || fcntl(host.fd, F_SETFL, O_NONBLOCK) < 0) give_up("cannot set up init");
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){MOST_OPEN_FILES, MOST_OPEN_FILES});
    link_send(&host, (struct frame){.kind = FRAME_HELLO}, (struct bytes){0});
    while (!host.failure) serve_once(children);
    give_up(host.failure);
}
