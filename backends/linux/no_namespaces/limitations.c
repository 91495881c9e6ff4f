#include "backends/linux/no_namespaces/limitations.h"

#include "backends/linux/host.h"
#include "backends/linux/no_namespaces/landlock_rules.h"
#include "base/os/landlock.h"
#include "base/path.h"
#include "policy/rules.h"

bool limitations_find_rundir_parent(struct capabilities *out) {
    const char *parent = linux_host_of(out)->rundir_parent = rundir_find_parent();
    if (parent) PUSH(&out->facts, (struct fact){"scratch", parent});
    if (!parent)
        out->unavailable = "there is nowhere to put the job's home; point TMPDIR at a writable directory "
                           "with a short, plain path";
    return parent;
}

void limitations_add(struct capabilities *capabilities) {
    capabilities_withhold(capabilities, CONTROL_TMP_BYTES,
                          "with no mount namespace the scratch is a plain directory; point TMPDIR at a file "
                          "system of that size instead");
    capabilities_limit(capabilities, DOMAIN_READ,
                       "outside the grants, a file's existence, size and other metadata can be read; inside "
                       "them, device files work");
    bool is_mediated = !(linux_host_of(capabilities)->missing_features & MISSING_LISTENER);
    if (!is_mediated)
        capabilities_limit(capabilities, DOMAIN_WRITE,
                           "with no seccomp listener, the metadata of the user's own files can be changed "
                           "outside the grants: modes, "
                           "times and attributes");
    if (!is_mediated && linux_host_of(capabilities)->landlock_abi < ABI_TRUNCATE)
        capabilities_limit(capabilities, DOMAIN_WRITE,
                           "before Landlock ABI 3, truncation is not stopped: the job can empty any file "
                           "that the user may write");
    if (linux_host_of(capabilities)->landlock_abi < ABI_IOCTL_DEV)
        capabilities_limit(capabilities, DOMAIN_WRITE,
                           "before Landlock ABI 5, ioctls on a device that can be opened are not limited");
}

void limitations_narrow(const struct spec *spec, struct capabilities *capabilities) {
    const struct file_spec *files = &spec->files;
    notes *limitations = &capabilities->limitations;
    if (rules_holding(&files->write, linux_host_of(capabilities)->rundir_parent))
        notes_add(limitations, DOMAIN_WRITE,
                  "a writable grant holds %s, and so the homes of this user's other runs",
                  linux_host_of(capabilities)->rundir_parent);
    if (!files->baseline) return;
    notes_add(
        limitations, DOMAIN_READ,
        "the baseline adds system directories, a vetted part of /etc and of /proc, and harmless devices");
    const char *shared = linux_host_of(capabilities)->missing_features & MISSING_LISTENER
                             ? "; /tmp, /var/tmp and /dev/shm are the host's, and need a grant"
                             : ", and so are /tmp, /var/tmp and /dev/shm but for what is granted; in those "
                               "three, a static program cannot execute, change directory or use a socket";
    if (!files->unwritable)
        notes_add(limitations, DOMAIN_WRITE, "%s the run's own%s. The scratch has no size limit of its own",
                  landlock_rules_keeps_home(files) ? "HOME is the granted one, and TMPDIR is"
                                                   : "HOME and TMPDIR are",
                  shared);
    if (files->cache)
        notes_add(limitations, DOMAIN_WRITE,
                  "unless a grant covers a part of it, ~/.cache is the sandbox's own, and persists for this "
                  "project");
}
