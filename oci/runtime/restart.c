#include "oci/runtime/restart.h"

#include "base/fd.h"

#include <fcntl.h>

enum { MAX_COMMAND_LINE_BYTES = 8 << 20 };

static strings words_of_parent(void) {
    struct buffer line = {0};
    strings words = {0};
    SCOPED_FD fd = open(text_format("/proc/%d/cmdline", getppid()), O_RDONLY | O_CLOEXEC);
    if (fd < 0 || !fd_read_all(fd, MAX_COMMAND_LINE_BYTES, &line)) return words;
    for (size_t at = 0; at < line.length; at += strlen(line.data + at) + 1) PUSH(&words, line.data + at);
    return words;
}

static const char *value_of(const strings *words, const char *option) {
    for (size_t i = 0; i < words->count; i++) {
        const char *rest = text_after(words->items[i], option);
        if (rest && *rest == '=') return rest + 1;
        if (rest && !*rest && i + 1 < words->count) return words->items[i + 1];
    }
    return NULL;
}

bool restart_keeps_hooks(struct error *err) {
    const strings words = words_of_parent();
    const char *policy = value_of(&words, "--restart"), *on_failure = value_of(&words, "--health-on-failure");
    bool restarts = (policy && (text_equal(policy, "always") || text_equal(policy, "unless-stopped") ||
                                text_after(policy, "on-failure"))) ||
                    (on_failure && text_equal(on_failure, "restart"));
    /* A pod from a manifest restarts by default. */
    restarts |= strings_contain(&words, "kube") && strings_contain(&words, "play");
    return !restarts || !value_of(&words, "--hooks-dir") ||
           error_set(err, 0,
                     "Podman forgets --hooks-dir when it restarts a container, which would then run "
                     "unconfined; set hooks_dir in "
                     "containers.conf instead");
}
