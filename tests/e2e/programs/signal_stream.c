/* signal_stream restart|interrupt ROUNDS MICROSECONDS
 *
 * Makes each mediated call of libc's while a timer sends signals, and prints every failure, and then how many
 * calls and signals there were. */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/xattr.h>
#include <unistd.h>
#include <utime.h>

static volatile sig_atomic_t signals;
static long calls;

static void count(int signal) { signals += signal == SIGALRM; }

/* Tries again after EINTR, so that one failure does not cause others. */
#define CALL(succeeds)                                                                                       \
    while (calls++, !(succeeds)) {                                                                           \
        int errnum = errno;                                                                                  \
        printf("%s %s\n", strerrorname_np(errnum), #succeeds);                                               \
        if (errnum != EINTR) break;                                                                          \
    }

static int closed(int fd) { return fd >= 0 && close(fd) == 0; }

static void change_metadata(int fd) {
    CALL(!chmod("file", 0600));
    CALL(!fchmod(fd, 0644));
    CALL(!fchmodat(AT_FDCWD, "file", 0600, 0));
    CALL(!chown("file", getuid(), getgid()));
    CALL(!lchown("file", getuid(), getgid()));
    CALL(!fchown(fd, getuid(), getgid()));
    CALL(!utime("file", NULL));
    CALL(!utimes("file", NULL));
    CALL(!lutimes("file", NULL));
    CALL(!futimes(fd, NULL));
    CALL(!futimens(fd, NULL));
    CALL(!utimensat(AT_FDCWD, "file", NULL, 0));
    CALL(!truncate("file", 1));
    CALL(!setxattr("file", "user.a", "a", 1, 0) || errno == ENOTSUP);
    CALL(!removexattr("file", "user.a") || errno == ENOTSUP);
    CALL(!lsetxattr("file", "user.a", "a", 1, 0) || errno == ENOTSUP);
    CALL(!lremovexattr("file", "user.a") || errno == ENOTSUP);
    CALL(!fsetxattr(fd, "user.a", "a", 1, 0) || errno == ENOTSUP);
    CALL(!fremovexattr(fd, "user.a") || errno == ENOTSUP);
}

static void change_names(void) {
    CALL(!link("file", "a"));
    CALL(!rename("a", "b"));
    CALL(!syscall(SYS_renameat2, AT_FDCWD, "b", AT_FDCWD, "a", 0));
    CALL(!unlink("a"));
    CALL(!symlink("file", "a"));
    CALL(!remove("a"));
    CALL(!mknod("a", S_IFREG | 0600, 0));
    CALL(!unlinkat(AT_FDCWD, "a", 0));
    CALL(!mkfifoat(AT_FDCWD, "a", 0600));
    CALL(!unlink("a"));
    CALL(!mkdir("a", 0700));
    CALL(!rmdir("a"));
    CALL(!chdir("."));
    CALL(execl("absent", "absent", NULL) && errno == ENOENT);
}

static void open_files(void) {
    char name[16];
    FILE *stream = NULL;
    DIR *directory = NULL;
    CALL(closed(creat("file", 0600)));
    CALL((stream = fopen("file", "r+")));
    CALL((stream = stream ? freopen("file", "w", stream) : fopen("file", "w")));
    if (stream) fclose(stream);
    /* It ignores TMPDIR, and aasm-native does not grant /tmp. */
    CALL((stream = tmpfile()) || errno == EACCES);
    if (stream) fclose(stream);
    CALL((directory = opendir(".")));
    if (directory) closedir(directory);
    CALL(closed(open("/dev/null", O_WRONLY)));
    CALL(closed(openat(AT_FDCWD, "file", O_RDONLY)));
    CALL(closed(mkstemp(strcpy(name, "aXXXXXX"))));
    CALL(!unlink(name));
    CALL(closed(mkstemps(strcpy(name, "aXXXXXX.c"), 2)));
    CALL(!unlink(name));
    CALL(mkdtemp(strcpy(name, "aXXXXXX")));
    CALL(!rmdir(name));
}

int main(int argc, char **argv) {
    int fd = open("file", O_RDWR | O_CREAT, 0600);
    if (argc != 4 || fd < 0) return 2;
    const struct timeval interval = {0, strtol(argv[3], NULL, 10)};
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = count, .sa_flags = *argv[1] == 'r' ? SA_RESTART : 0},
              NULL);
    setitimer(ITIMER_REAL, &(struct itimerval){interval, interval}, NULL);
    for (long round = strtol(argv[2], NULL, 10); round > 0; round--) {
        change_metadata(fd);
        change_names();
        open_files();
    }
    setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL);
    printf("%ld %d\n", calls, signals);
    return 0;
}
