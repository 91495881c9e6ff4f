#include "netns/proxy/rotation.h"

#include "base/fd.h"
#include "netns/proxy/broker/issued.h"
#include "netns/proxy/broker/mask.h"
#include "netns/proxy/kept_state.h"

#include <poll.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/socket.h>

enum { CHECK_MILLISECONDS = 1000 };

/* With a problem, the value is empty. */
struct update {
    char value[MAX_SECRET_BYTES + 1];
    char problem[sizeof((struct error){0}.text)];
};

struct message {
    size_t index;
    struct update update;
};

static struct {
    VEC(struct followed {
        const struct secret *secret;
        struct update latest;
    }) files;
    int channel;
    struct event readable;
} rotation;

/* A value is kept before it is used, so that a proxy which is killed in between still masks it later. */
static void read_update(const struct followed *file, const char *kept_state, struct update *out) {
    ARENA_SCOPE;
    struct error err;
    const char *value = NULL, *problem = secrets_read_again(file->secret, &value);
    /* The kubelet removes the old version just after the swap, which can be between two of our calls. */
    if (problem) problem = secrets_read_again(file->secret, &value);
    if (!problem && kept_state && !text_equal(value, file->latest.value) &&
        !kept_state_add_value(kept_state, value, &err))
        problem = err.text;
    snprintf(out->value, sizeof out->value, "%s", problem ? "" : value);
    snprintf(out->problem, sizeof out->problem, "%s", problem ? problem : "");
}

static _Noreturn void follow(int parent, const char *kept_state) {
    if (!fd_close_others(0, &parent, 1)) _exit(STATUS_REFUSED);
    prctl(PR_SET_NAME, "aasm-secrets", 0, 0, 0);
    while (poll(&(struct pollfd){parent, POLLIN, 0}, 1, CHECK_MILLISECONDS) == 0)
        EACH (file, &rotation.files) {
            struct message message = {.index = (size_t)(file - rotation.files.items)};
            read_update(file, kept_state, &message.update);
            if (text_equal(message.update.value, file->latest.value) &&
                text_equal(message.update.problem, file->latest.problem))
                continue;
            file->latest = message.update;
            if (!fd_send(parent, &message, sizeof message, -1)) _exit(0);
        }
    _exit(0);
}

bool rotation_start(const struct secrets *secrets, const char *kept_state, struct error *err) {
    int ends[2];
    EACH (secret, &secrets->found) {
        if (!secret->file) continue;
        if (kept_state && !kept_state_add_value(kept_state, secret->value, err)) return false;
        struct followed file = {.secret = secret};
        snprintf(file.latest.value, sizeof file.latest.value, "%s", secret->value);
        PUSH(&rotation.files, file);
    }
    if (!rotation.files.count) return true;
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return error_set(err, errno, "socketpair");
    SCOPED_FD theirs = ends[1];
    rotation.channel = ends[0];
    pid_t child = fork();
    if (!child) follow(theirs, kept_state);
    return child > 0 || error_set(err, errno, "start the reader of the secrets' files");
}

/* A file that is emptied or removed revokes its secret, so the old value is never a fallback. The bindings
 * stay, and go on keeping other credentials from their hosts. */
static void apply(struct proxy *proxy, struct followed *file, const struct update *update) {
    const struct secret *secret = file->secret;
    file->latest = *update;
    mask_add_secret(file->latest.value);
    issued_forget_real_values();
    EACH (binding, &proxy->network.bindings)
        if (text_equal(binding->name, secret->name)) binding->secret = file->latest.value;
    if (*update->problem)
        fprintf(stderr, "aa-proxy: warning: %s is withheld until %s is corrected: %s\n", secret->name,
                text_printable(secret->file), text_printable(update->problem));
    else
        fprintf(stderr, "aa-proxy: %s has a new value, from %s\n", secret->name,
                text_printable(secret->file));
}

static void on_readable(evutil_socket_t channel, short events, void *owner) {
    ARENA_SCOPE;
    struct proxy *proxy = owner;
    struct message message;
    (void)events;
    if (read(channel, &message, sizeof message) == sizeof message && message.index < rotation.files.count) {
        apply(proxy, &rotation.files.items[message.index], &message.update);
        return;
    }
    fputs("aa-proxy: error: the reader of the secrets' files has ended; start the proxy again\n", stderr);
    event_base_loopbreak(proxy->loop);
}

bool rotation_attach(struct proxy *proxy, struct error *err) {
    if (!rotation.files.count) return true;
    event_assign(&rotation.readable, proxy->loop, rotation.channel, EV_READ | EV_PERSIST, on_readable, proxy);
    return event_add(&rotation.readable, NULL) == 0 || error_set(err, errno, "watch the secrets' files");
}
