#include "netns/proxy/dial/host_files.h"

#include "base/fd.h"
#include "netns/protocol.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

static const struct {
    const char *path;
    size_t limit;
} files[] = {
    [HOST_FILE_HOSTS] = {"/etc/hosts", MAX_HOSTS_BYTES},
    [HOST_FILE_RESOLVER] = {"/etc/resolv.conf", MAX_RESOLVER_BYTES},
};

static int channel = -1;
static pid_t child;
static int replacements[HOST_FILE_COUNT] = {-1, -1};

static _Noreturn void serve(int parent) {
    if (!fd_close_others(0, &parent, 1)) _exit(STATUS_REFUSED);
    prctl(PR_SET_NAME, "aasm-resolver", 0, 0, 0);
    for (uint8_t file = 0; read(parent, &file, sizeof file) == sizeof file && file < HOST_FILE_COUNT;) {
        ARENA_SCOPE;
        struct buffer text = {0};
        bool known = file_read(files[file].path, files[file].limit, &text) || errno == ENOENT;
        SCOPED_FD copy = known ? bytes_seal((struct bytes){text.data, text.length}) : -1;
        if (!fd_send(parent, &file, sizeof file, copy)) break;
    }
    _exit(0);
}

bool host_files_start(struct error *err) {
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return error_set(err, errno, "socketpair");
    SCOPED_FD theirs = ends[1];
    channel = ends[0];
    child = fork();
    if (!child) serve(theirs);
    return child > 0 || error_set(err, errno, "start the reader of the host's resolver settings");
}

void host_files_stop(void) {
    if (child > 0 && shutdown(channel, SHUT_RDWR) == 0) waitpid(child, NULL, 0);
}

void host_files_replace(enum host_file file, int memfd) { replacements[file] = memfd; }

struct stat host_files_version(enum host_file file) {
    struct stat status;
    int result =
        replacements[file] >= 0 ? fstat(replacements[file], &status) : stat(files[file].path, &status);
    return result == 0 ? status : (struct stat){0};
}

bool host_files_same_version(const struct stat *a, const struct stat *b) {
    return a->st_dev == b->st_dev && a->st_ino == b->st_ino && a->st_size == b->st_size &&
           a->st_ctim.tv_sec == b->st_ctim.tv_sec && a->st_ctim.tv_nsec == b->st_ctim.tv_nsec;
}

int host_files_copy(enum host_file file) {
    if (replacements[file] >= 0) return fcntl(replacements[file], F_DUPFD_CLOEXEC, 0);
    uint8_t request = (uint8_t)file;
    int copy = -1;
    if (fd_send(channel, &request, sizeof request, -1)) fd_receive(channel, &request, sizeof request, &copy);
    return copy;
}
