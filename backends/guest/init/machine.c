/* Boots a virtual machine from its initramfs, and makes the sandbox's root its own. */
#include "backends/guest/init/init.h"
#include "base/fd.h"
#include "base/path.h"

#include <fcntl.h>
#include <linux/random.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#define ROOT "/root"
#define SHARED "/shared"

enum { PORT_TRIES = 30000, NANOSECONDS = 1000000000, GREATEST_LEAD = NANOSECONDS };

static bool mount_new(const char *type, const char *source, const char *path, const char *options,
                      struct error *err) {
    unsigned long flags = MS_NOSUID | (text_after(type, "dev") ? 0 : MS_NODEV);
    mkdir(path, 0755);
    return mount(source, path, type, flags, options) == 0 ||
           error_set(err, errno, "mount %s on %s", type, path);
}

/* Their names sort in the order in which they need each other. */
static bool load_modules(struct error *err) {
    strings names = {0};
    if (!directory_names("/modules", SIZE_MAX, &names)) return error_set(err, errno, "/modules");
    EACH (name, &names) {
        SCOPED_FD module = open(path_join("/modules", *name), O_RDONLY | O_CLOEXEC);
        if (syscall(SYS_finit_module, module, "", 0) < 0) return error_set(err, errno, "load %s", *name);
    }
    return true;
}

/* The machine has one serial port of virtio's, which appears a little after its driver. */
static int open_link(void) {
    ARENA_SCOPE;
    strings ports = {0};
    if (!directory_names("/sys/class/virtio-ports", SIZE_MAX, &ports) || !ports.count) return -1;
    SCOPED_FD port = open(path_join("/dev", ports.items[0]), O_RDWR | O_CLOEXEC);
    struct pollfd state = {port, POLLOUT, 0};
    return port >= 0 && poll(&state, 1, 0) > 0 && !(state.revents & POLLHUP) ? fd_take(&port) : -1;
}

bool machine_boot(int *link, struct error *err) {
    if (!mount_new("devtmpfs", "devtmpfs", "/dev", NULL, err) ||
        !mount_new("sysfs", "sysfs", "/sys", NULL, err) || !load_modules(err))
        return false;
    for (int tries = 0; tries < PORT_TRIES; tries++) {
        if ((*link = open_link()) >= 0) return true;
        usleep(1000);
    }
    return error_set(err, 0, "the machine has no serial port");
}

static bool add_entropy(struct bytes entropy, struct error *err) {
    struct rand_pool_info *pool = arena_alloc(1, sizeof *pool + entropy.length);
    SCOPED_FD device = open("/dev/random", O_WRONLY | O_CLOEXEC);
    *pool = (struct rand_pool_info){(int)entropy.length * 4, (int)entropy.length};
    memcpy(pool->buf, entropy.data, entropy.length);
    return ioctl(device, RNDADDENTROPY, pool) == 0 || error_set(err, errno, "seed the random numbers");
}

/* Its mount point is missing only in a tmpfs of our own. */
static bool mount_one(const struct guest_setup *setup, const struct guest_mount *entry, struct error *err) {
    const char *path = path_clean(text_format(ROOT "%s", entry->path));
    if (entry->is_tmpfs) return mount_new("tmpfs", "tmpfs", path, setup->tmpfs_options, err);
    if (access(path, F_OK) < 0)
        (void)!(entry->is_directory ? mkdir(path, 0755) : mknod(path, S_IFREG | 0444, 0));
    return mount(text_format(SHARED "%s", entry->path), path, NULL, MS_BIND, NULL) == 0 ||
           error_set(err, errno, "mount %s", entry->path);
}

static bool fill_dev(struct error *err) {
    static const char *const devices[] = {"null", "zero", "full", "random", "urandom", "tty", "ptmx"};
    static const char *const links[][2] = {{"fd", "/proc/self/fd"},
                                           {"stdin", "/proc/self/fd/0"},
                                           {"stdout", "/proc/self/fd/1"},
                                           {"stderr", "/proc/self/fd/2"}};
    struct stat status;
    for (size_t i = 0; i < COUNT(devices); i++)
        if (stat(path_join("/dev", devices[i]), &status) < 0 ||
            mknod(path_join(ROOT "/dev", devices[i]), S_IFCHR | 0666, status.st_rdev) < 0)
            return error_set(err, errno, "make /dev/%s", devices[i]);
    for (size_t i = 0; i < COUNT(links); i++)
        if (symlink(links[i][1], path_join(ROOT "/dev", links[i][0])) < 0)
            return error_set(err, errno, "make /dev/%s", links[i][0]);
    return mount_new("devpts", "devpts", ROOT "/dev/pts", "ptmxmode=0666", err);
}

/* A policy may hide /sys. */
static bool mount_kernels(struct error *err) {
    if (mount("tmpfs", ROOT "/dev", "tmpfs", MS_NOSUID, "mode=755") < 0)
        return error_set(err, errno, "mount /dev");
    if (access(ROOT "/sys", F_OK) == 0 && !mount_new("sysfs", "sysfs", ROOT "/sys", NULL, err)) return false;
    return mount_new("proc", "proc", ROOT "/proc", NULL, err) && fill_dev(err);
}

static bool mount_all(const struct guest_setup *setup, struct error *err) {
    bool shares_root = setup->mounts.count && text_equal(setup->mounts.items[0].path, "/");
    if (!mount_new(setup->file_system, SHARED_TAG, SHARED, setup->shared_options, err)) return false;
    if (!(shares_root ? mount_one(setup, setup->mounts.items, err)
                      : mount_new(setup->file_system, CACHED_TAG, ROOT, setup->cached_options, err)))
        return false;
    if (!mount_kernels(err)) return false;
    for (size_t i = shares_root; i < setup->mounts.count; i++)
        if (!mount_one(setup, &setup->mounts.items[i], err)) return false;
    return true;
}

/* The initramfs cannot be unmounted, so the new root is moved over it. */
bool machine_set_up(const struct guest_setup *setup, struct error *err) {
    umask(0);
    if (!add_entropy(setup->entropy, err) || !mount_all(setup, err)) return false;
    if (chdir(ROOT) < 0 || mount(".", "/", NULL, MS_MOVE, NULL) < 0 || chroot(".") < 0)
        return error_set(err, errno, "enter the root");
    return machine_set_up_network(err);
}

/* The host's time is a little old when it arrives, so only a large lead is given up. */
void machine_set_clock(struct timespec hosts) {
    struct timespec now = {0};
    clock_gettime(CLOCK_REALTIME, &now);
    int64_t lead = (now.tv_sec - hosts.tv_sec) * NANOSECONDS + now.tv_nsec - hosts.tv_nsec;
    if (lead < 0 || lead > GREATEST_LEAD) clock_settime(CLOCK_REALTIME, &hosts);
}
