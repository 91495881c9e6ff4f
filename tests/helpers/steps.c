/* steps NAME[=ARGUMENT]...: takes each step in one process, with no exec between, and prints how each went.
 */
#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <linux/capability.h>
#include <mqueue.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/fsuid.h>
#include <sys/msg.h>
#include <sys/ptrace.h>
#include <sys/sem.h>
#include <sys/shm.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

#define STEP(wanted, action)                                                                                 \
    if (!strcmp(name, wanted)) return (action)

static void *idle(void *unused) {
    for (;;) pause();
    return unused;
}

static long clear_effective(void) {
    struct __user_cap_header_struct self = {_LINUX_CAPABILITY_VERSION_3, 0};
    struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3];
    if (syscall(SYS_capget, &self, sets) < 0) return -1;
    sets[0].effective = sets[1].effective = 0;
    return syscall(SYS_capset, &self, sets);
}

/* The child takes the remaining steps. */
static long go_on_in_child(void) {
    int status = 0;
    pid_t child = fork();
    if (child <= 0) return child;
    _exit(waitpid(child, &status, 0) == child && WIFEXITED(status) ? WEXITSTATUS(status) : 1);
}

static long open_by_handle(const char *path) {
    struct file_handle *handle = calloc(1, sizeof *handle + MAX_HANDLE_SZ);
    int mount = 0;
    handle->handle_bytes = MAX_HANDLE_SZ;
    long result = name_to_handle_at(AT_FDCWD, path, handle, &mount, 0) < 0
                      ? -1
                      : open_by_handle_at(AT_FDCWD, handle, O_RDONLY);
    free(handle);
    return result;
}

static struct sockaddr_un address_of(const char *path) {
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path, sizeof address.sun_path, "%s", path);
    return address;
}

static long dial(const char *path, int type) {
    struct sockaddr_un address = address_of(path);
    int fd = socket(AF_UNIX, type, 0);
    return fd < 0 || connect(fd, (struct sockaddr *)&address, sizeof address) < 0 ? -1 : fd;
}

/* Whether a server sees its client as the user that it is. */
static long check_peer(const char *path) {
    struct sockaddr_un address = address_of(path);
    struct ucred peer = {0};
    int server = socket(AF_UNIX, SOCK_STREAM, 0);
    if (server < 0 || bind(server, (struct sockaddr *)&address, sizeof address) < 0 || listen(server, 1) < 0)
        return -1;
    if (dial(path, SOCK_STREAM) < 0) return -1;
    if (getsockopt(accept(server, NULL, NULL), SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer}) < 0)
        return -1;
    errno = EBADE;
    return peer.uid == geteuid() && peer.gid == getegid() ? 0 : -1;
}

/* Whether a monitor sends it the container's set-up. */
static long ask_monitor(const char *path) {
    char byte = 0;
    long fd = dial(path, SOCK_SEQPACKET);
    if (fd < 0) return -1;
    errno = ECONNRESET;
    return read((int)fd, &byte, 1) > 0 ? 0 : -1;
}

static long take(const char *name, const char *argument) {
    unsigned number = (unsigned)strtoul(argument, NULL, 10);
    pthread_t thread;
    STEP("uid", setuid(number));
    STEP("gid", setgid(number));
    STEP("euid", seteuid(number));
    STEP("fsuid", setfsuid(number));
    STEP("group", setgroups(1, &number));
    STEP("ineffective", clear_effective());
    STEP("thread", -!!pthread_create(&thread, NULL, idle, NULL));
    STEP("fork", go_on_in_child());
    STEP("pause", pause());
    STEP("cd", chdir(argument));
    STEP("read", open(argument, O_RDONLY));
    STEP("write", open(argument, O_WRONLY | O_CREAT, 0644));
    STEP("grow", truncate(argument, 100));
    STEP("mkdir", mkdir(argument, 0755));
    STEP("remove", unlink(argument));
    STEP("chown", chown(argument, 7, 7));
    STEP("chmod", chmod(argument, 0666));
    STEP("setid", chmod(argument, 06755));
    STEP("link", link(argument, "link"));
    STEP("move", rename(argument, "moved"));
    STEP("mknod", mknod(argument, S_IFCHR | 0600, makedev(0, 0)));
    STEP("handle", open_by_handle(argument));
    STEP("chroot", chroot(argument));
    STEP("ptrace", ptrace(PTRACE_SEIZE, (pid_t)number, NULL, NULL));
    STEP("signal", kill((pid_t)number, SIGCONT));
    STEP("peer", check_peer(argument));
    STEP("monitor", ask_monitor(argument));
    STEP("shm", shmctl(shmget(IPC_PRIVATE, 1, 0600), IPC_RMID, NULL));
    STEP("sem", semctl(semget(IPC_PRIVATE, 1, 0600), 0, IPC_RMID));
    STEP("msg", msgctl(msgget(IPC_PRIVATE, 0600), IPC_RMID, NULL));
    STEP("mq", mq_open(argument, O_RDWR | O_CREAT, 0600, NULL) < 0 ? -1 : mq_unlink(argument));
    exit(2);
}

int main(int argc, char **argv) {
    for (int i = 1; i < argc; i++) {
        char *argument = strchrnul(argv[i], '=');
        if (*argument) *argument++ = '\0';
        dprintf(STDOUT_FILENO, "%s\n", take(argv[i], argument) < 0 ? strerrorname_np(errno) : "ok");
    }
    return 0;
}
