#include "oci/runtime/early_signal.h"

#include "base/fd.h"
#include "base/format/digest.h"

#include <fcntl.h>
#include <signal.h>
#include <strings.h>

static const int signals[] = {SIGHUP, SIGINT, SIGQUIT, SIGTERM};

static const char *path_of(const struct settings *settings, const char *id) {
    const char *key = text_format("%s\n%s", settings->runtime_root ? settings->runtime_root : "", id);
    return settings->host_env.state
               ? text_format("%s/signal-%.32s", settings->host_env.state, digest_hex(key))
               : "";
}

int early_signal_named(const char *word) {
    const char *name = strncasecmp(word, "SIG", strlen("SIG")) == 0 ? word + strlen("SIG") : word;
    for (size_t i = 0; i < COUNT(signals); i++)
        if (strcasecmp(name, sigabbrev_np(signals[i])) == 0 ||
            text_equal(word, text_format("%d", signals[i])))
            return signals[i];
    return 0;
}

/* A symlink is made whole, in one call. */
void early_signal_note(const struct settings *settings, const char *id, int signal) {
    const char *number = text_format("%d", signal);
    if (early_signal_named(number) && symlink(number, path_of(settings, id)) < 0) return;
}

int early_signal_take(const struct settings *settings, const char *id) {
    char number[4] = "";
    if (readlink(path_of(settings, id), number, sizeof number - 1) < 0) return 0;
    unlink(path_of(settings, id));
    return early_signal_named(number);
}
