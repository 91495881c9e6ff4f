/* The runtime's processes, and the last of what they and the guest's console have printed. */
#include "backends/guest/relay/relay.h"
#include "base/fd.h"
#include "base/os/spawn.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/un.h>

enum { KEPT_BYTES = 600, LOG_READ_BYTES = 4096 };

static struct process processes[1 + MAX_FILE_SERVERS];
static size_t process_count;
static char last_words[KEPT_BYTES + LOG_READ_BYTES + 1];

typedef VEC(struct spawn_fd) spawn_fds;

static spawn_fds standard_descriptors(int input, int log) {
    spawn_fds fds = {0};
    PUSH(&fds, (struct spawn_fd){input, STDIN_FILENO});
    PUSH(&fds, (struct spawn_fd){log, STDOUT_FILENO});
    PUSH(&fds, (struct spawn_fd){log, STDERR_FILENO});
    return fds;
}

static bool start(const struct runtime_command *command, const spawn_fds *fds, struct error *err) {
    const struct spawn request = {command->argv.items[0], command->argv.items, .fds = fds->items,
                                  .fd_count = fds->count};
    return spawn(&request, &processes[process_count++], err);
}

/* The listener gets an abstract name of the kernel's choice, in the sandbox's own network namespace. */
static bool start_file_server(const struct runtime_command *command, int log, int *connection,
                              struct error *err) {
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    socklen_t length = sizeof address;
    SCOPED_FD listener = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    *connection = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (bind(listener, (struct sockaddr *)&address, sizeof address.sun_family) < 0 ||
        listen(listener, 1) < 0 || getsockname(listener, (struct sockaddr *)&address, &length) < 0 ||
        connect(*connection, (struct sockaddr *)&address, length) < 0)
        return error_set(err, errno, "make the file server's socket");
    spawn_fds fds = standard_descriptors(STDIN_FILENO, log);
    PUSH(&fds, (struct spawn_fd){listener, SERVER_LISTENER});
    return start(command, &fds, err);
}

bool runtime_start(const struct runtime_plan *plan, int *link, int *log, struct error *err) {
    int links[2], logs[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, links) < 0 || pipe2(logs, O_CLOEXEC) < 0 ||
        fcntl(links[0], F_SETFL, O_NONBLOCK) < 0 || fcntl(logs[0], F_SETFL, O_NONBLOCK) < 0)
        return error_set(err, errno, "make the runtime's descriptors");
    SCOPED_FD their_link = links[1];
    SCOPED_FD their_log = logs[1];
    *link = links[0];
    *log = logs[0];
    spawn_fds fds = standard_descriptors(plan->link_is_input ? their_link : STDIN_FILENO, their_log);
    if (!plan->link_is_input) PUSH(&fds, (struct spawn_fd){their_link, RUNTIME_LINK});
    for (size_t i = 0; i < plan->file_servers.count; i++) {
        int connection = -1;
        if (!start_file_server(&plan->file_servers.items[i], their_log, &connection, err)) return false;
        PUSH(&fds, (struct spawn_fd){connection, RUNTIME_FIRST_SERVER + (int)i});
    }
    bool has_started = start(&plan->monitor, &fds, err);
    EACH (fd, &fds)
        if (fd->theirs >= RUNTIME_FIRST_SERVER) close(fd->ours);
    return has_started;
}

bool runtime_has_ended(void) {
    for (size_t i = 0; i < process_count; i++)
        if (pidfd_has_exited(processes[i].pidfd)) return true;
    return false;
}

bool runtime_read_log(int log) {
    size_t length = strlen(last_words);
    ssize_t got = read(log, last_words + length, LOG_READ_BYTES);
    if (got <= 0) return false;
    last_words[length + (size_t)got] = '\0';
    length = strlen(last_words);
    if (length > KEPT_BYTES) memmove(last_words, last_words + length - KEPT_BYTES, KEPT_BYTES + 1);
    return true;
}

const char *runtime_last_words(void) {
    const strings lines = text_split(text_replace(last_words, "\r", ""), '\n');
    return strings_join(&lines, "; ");
}
