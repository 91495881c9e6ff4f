#include "runner/control/challenge.h"

#include "base/fd.h"
#include "base/os/spawn.h"
#include "runner/control/protocol.h"

enum { HOLDERS_CONNECTION = STDIN_FILENO, HOLDERS_NONCE = 3 };

bool challenge_start(int connection, const char *nonce, struct process *out, struct error *err) {
    static const char *const argv[] = {"aasm-challenge", CHALLENGE_WORD, NULL};
    SCOPED_FD file = bytes_seal((struct bytes){nonce, strlen(nonce)});
    const struct spawn_fd fds[] = {{connection, HOLDERS_CONNECTION}, {file, HOLDERS_NONCE}};
    if (file < 0) return error_set(err, errno, "create a challenge");
    return spawn(
        &(struct spawn){"/proc/self/exe", argv, .fds = fds, .fd_count = COUNT(fds), .flags = SPAWN_SERVICE},
        out, err);
}

/* It speaks for itself, since it is dumpable only once its execve has returned. */
int challenge_hold(void) {
    const pid_t self = getpid();
    if (write(HOLDERS_CONNECTION, &self, sizeof self) != sizeof self) return STATUS_INVALID;
    close(HOLDERS_CONNECTION);
    return pause();
}

const char *challenge_answer(pid_t holder) {
    return file_text(text_format("/proc/%d/fd/%d", holder, HOLDERS_NONCE), NONCE_DIGITS);
}
