#include "backends/linux/launch/abandoned.h"

#include <fcntl.h>
#include <ftw.h>
#include <poll.h>
#include <sys/file.h>

enum { MAX_ATTEMPTS = 100, RETRY_MICROSECONDS = 2000, OPEN_DIRECTORIES = 64 };

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *place) {
    (void)status, (void)place;
    unlinkat(AT_FDCWD, path, type == FTW_DP || type == FTW_DNR ? AT_REMOVEDIR : 0);
    return 0;
}

/* A dying supervisor may close the channel before it gives up the lock. Once it has, the name may go to
 * another run. */
static bool take_over(int rundir, const char *path) {
    struct stat held, named;
    for (int attempt = 1; flock(rundir, LOCK_EX | LOCK_NB) < 0; attempt++) {
        if (attempt == MAX_ATTEMPTS) return false;
        usleep(RETRY_MICROSECONDS);
    }
    return fstat(rundir, &held) == 0 && lstat(path, &named) == 0 && held.st_dev == named.st_dev &&
           held.st_ino == named.st_ino;
}

void remove_abandoned_rundir(const struct launch *launch) {
    const char *path = launch->plan.guard.rundir;
    struct pollfd channel = {launch->channel, 0, 0};
    if (!*path || poll(&channel, 1, 0) <= 0 || !(channel.revents & POLLHUP)) return;
    SCOPED_FD rundir = open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (rundir >= 0 && take_over(rundir, path))
        nftw(path, remove_entry, OPEN_DIRECTORIES, FTW_DEPTH | FTW_PHYS | FTW_MOUNT);
}
