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

static strings values_of(const strings *words, const char *option) {
    strings values = {0};
    for (size_t i = 0; i < words->count; i++) {
        const char *rest = text_after(words->items[i], option);
        if (rest && *rest == '=') PUSH(&values, rest + 1);
        if (rest && !*rest && i + 1 < words->count) PUSH(&values, words->items[i + 1]);
    }
    return values;
}

static bool has_option(const strings *words, const char *option) { return values_of(words, option).count; }

/* Of those that start a container. The first, since a container can have any of these as its name. */
static const char *command_of(const strings *words) {
    static const char *const commands[] = {"run",  "cleanup", "start",   "restart", "init",
                                           "play", "restore", "service", "clone",   NULL};
    EACH (word, words)
        if (words_find(commands, *word) >= 0) return *word;
    return "";
}

/* A pod's containers inherit its restart policy, and `run` also starts those that it requires. */
static bool run_may_restart(const strings *words) {
    const strings policies = values_of(words, "--restart"), actions = values_of(words, "--health-on-failure");
    EACH (policy, &policies)
        if (text_equal(*policy, "always") || text_equal(*policy, "unless-stopped") ||
            text_after(*policy, "on-failure"))
            return true;
    return strings_contain(&actions, "restart") || has_option(words, "--pod") ||
           has_option(words, "--pod-id-file") || has_option(words, "--requires");
}

/* A hook is not told the restart policy, and Podman holds the container's lock, so it cannot be asked. Only
 * the command line of `run` shows it. `cleanup` is what restarts, and has the flag if Podman passed it on. */
bool restart_keeps_hooks(struct error *err) {
    const strings words = words_of_parent();
    const char *command = command_of(&words);
    if (!has_option(&words, "--hooks-dir") || text_equal(command, "cleanup")) return true;
    return (text_equal(command, "run") && !run_may_restart(&words)) ||
           error_set(
               err, 0,
               "this container may have a restart policy, and Podman forgets --hooks-dir when it restarts "
               "one, which would then run unconfined; drop the flag, and set hooks_dir in containers.conf");
}
