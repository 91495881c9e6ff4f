#include "netns/proxy/broker/login_state.h"

#include "base/fd.h"
#include "netns/login_store.h"
#include "netns/protocol.h"
#include "netns/proxy/broker/mask.h"

#include <fcntl.h>
#include <poll.h>

static struct {
    int store, lock, supervisor;
    bool is_locked, has_existed;
    /* The file as it was last read; and its text but for a failed write. */
    char stored[MAX_LOGIN_STORE_BYTES + 1], current[MAX_LOGIN_STORE_BYTES + 1];
} state;

static void make_current(const char *text, const struct login_tokens *tokens) {
    memcpy(state.current, text, strlen(text) + 1);
    state.has_existed |= login_exists(tokens);
    for (enum token_kind kind = 0; kind < TOKEN_KIND_COUNT; kind++)
        if (tokens->values[kind]) mask_add_secret(tokens->values[kind]);
}

bool login_state_get(struct login_tokens *out) {
    const char *text = login_store_read(state.store);
    struct error err;
    if (!text) return false;
    const bool has_changed = !text_equal(text, state.stored);
    if (!login_tokens_parse(has_changed ? text : state.current, out, &err)) return false;
    if (!has_changed) return true;
    memcpy(state.stored, text, strlen(text) + 1);
    make_current(text, out);
    return true;
}

bool login_state_open(const struct login_spec *spec, int supervisor, struct error *err) {
    ARENA_SCOPE;
    struct login_tokens tokens;
    state.supervisor = supervisor;
    state.store = login_store_open(spec->store);
    state.lock = state.store < 0 ? -1 : login_store_open_lock(state.store);
    return (state.lock >= 0 && login_state_get(&tokens)) ||
           error_set(err, errno, "read the login in %s", spec->store);
}

bool login_state_has_existed(void) { return state.has_existed; }

bool login_state_lock(void) {
    return !state.is_locked && (state.is_locked = login_store_lock(state.lock, LOGIN_WAIT_SECONDS * 1000));
}

void login_state_unlock(void) {
    login_store_unlock(state.lock);
    state.is_locked = false;
}

/* The supervisor closes the pipe when it is done, which is an error at this end. */
static bool have_written(const char *text) {
    int ends[2];
    if (pipe2(ends, O_NONBLOCK | O_CLOEXEC) < 0) return false;
    SCOPED_FD theirs = ends[0];
    SCOPED_FD ours = ends[1];
    const struct proxy_msg message = {.kind = PROXY_MSG_LOGIN, .value = (uint32_t)strlen(text)};
    if (!fd_write_all(ours, text, strlen(text))) return false;
    if (!fd_send(state.supervisor, &message, sizeof message, theirs)) return false;
    fd_drop(&theirs);
    const struct timespec limit = {.tv_sec = LOGIN_WAIT_SECONDS};
    return TEMP_FAILURE_RETRY(ppoll(&(struct pollfd){.fd = ours}, 1, &limit, NULL)) > 0;
}

bool login_state_set(const struct login_tokens *tokens) {
    const char *text = login_tokens_format(tokens);
    if (strlen(text) > MAX_LOGIN_STORE_BYTES) return false;
    make_current(text, tokens);
    const char *stored = have_written(text) ? login_store_read(state.store) : NULL;
    if (!stored || !text_equal(stored, text)) return false;
    memcpy(state.stored, text, strlen(text) + 1);
    return true;
}
