#include "backends/changes/stage/namespaces.h"

#include "backends/linux/launcher.h"
#include "backends/linux/seccomp/credentials.h"
#include "base/fd.h"

#include <fcntl.h>
#include <linux/nsfs.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/mount.h>

/* The launcher makes them, since AppArmor may allow that to no other program, and since a process that is not
 * dumpable cannot write its own id maps. */
static int ask_launcher(void) {
    struct launcher launcher = LAUNCHER_NONE;
    struct error err;
    strings flags = {0};
    PUSH(&flags, STAGE_ARGUMENT);
    bool made = launcher_spawn(&launcher, &(struct stdio){0}, &flags, &err) &&
                launcher_await(&launcher, &launcher.mounts, &err);
    int mounts = made ? fd_take(&launcher.mounts) : -1;
    process_wait(&launcher.process, NULL);
    launcher_close(&launcher);
    return mounts;
}

bool namespaces_enter(int mounts) {
    SCOPED_FD users = geteuid() ? ioctl(mounts, NS_GET_USERNS) : -1;
    return (!geteuid() || setns(users, CLONE_NEWUSER) == 0) && setns(mounts, CLONE_NEWNS) == 0;
}

/* What the host mounts later still shows there, and the stage shows nowhere else. */
int namespaces_enter_new(void) {
    if (geteuid()) {
        SCOPED_FD mounts = ask_launcher();
        return mounts >= 0 && namespaces_enter(mounts) ? fd_take(&mounts) : -1;
    }
    bool made = unshare(CLONE_NEWNS) == 0 && mount(NULL, "/", NULL, MS_REC | MS_SLAVE, NULL) == 0;
    return made ? open("/proc/self/ns/mnt", O_RDONLY | O_CLOEXEC) : -1;
}

bool namespaces_use_capabilities(bool effective) {
    struct credentials own;
    if (!geteuid()) return true;
    if (!credentials_own(&own)) return false;
    own.effective = effective ? own.permitted : 0;
    return credentials_set_capabilities(&own);
}
