#include "backends/microvm/image.h"

#include "backends/common/external_program.h"
#include "backends/guest/runtime.h"
#include "base/fd.h"
#include "base/os/install.h"
#include "base/os/spawn.h"
#include "base/path.h"

#include <fcntl.h>
#include <sys/mman.h>

/* Where make deps-backends unpacks one, so that the host does not boot it. */
#define UNPACKED_ROOT "/usr/local/lib/aasm-kernel"

enum { MAX_LIST_BYTES = 16 << 20, MAX_COMPLAINT_BYTES = 512 };

static const char *image_of(const struct guest_kernel *kernel) {
    return path_join(kernel->root, text_format("boot/vmlinuz-%s", kernel->release));
}

static const char *modules_of(const struct guest_kernel *kernel, const char *name) {
    return path_join(kernel->root, text_format("lib/modules/%s/%s", kernel->release, name));
}

static bool has_file_system(const struct guest_kernel *kernel) {
    for (const char *const *list = (const char *[]){"modules.builtin", "modules.dep", NULL}; *list; list++) {
        const char *text = file_text(modules_of(kernel, *list), MAX_LIST_BYTES);
        if (text && strstr(text, text_format("/%s.ko", kernel->file_system))) return true;
    }
    return false;
}

static int newest_first(const void *a, const void *b) {
    return strverscmp(*(const char *const *)b, *(const char *const *)a);
}

static bool find_in(const char *root, struct guest_kernel *kernel) {
    strings releases = {0};
    kernel->root = root;
    if (!directory_names(path_join(root, "lib/modules"), SIZE_MAX, &releases)) return false;
    SORT(&releases, newest_first);
    EACH (release, &releases) {
        kernel->release = *release;
        if (access(image_of(kernel), R_OK) == 0 && has_file_system(kernel)) return true;
    }
    return false;
}

const char *guest_kernel_find(const struct spec *spec, const char *file_system, struct guest_kernel *out) {
    const char *named = getenv("AASM_VM_KERNEL");
    out->file_system = file_system;
    if (named && *named && (*named != '/' || !find_in(named, out)))
        return text_format("$AASM_VM_KERNEL, %s, is not an absolute path with a boot/vmlinuz-RELEASE whose "
                           "lib/modules/RELEASE has %s; correct it",
                           named, file_system);
    if (!(named && *named) && !find_in(UNPACKED_ROOT, out) && !find_in("/", out))
        return text_format("no kernel in /boot is readable and has %s; make deps-backends unpacks one",
                           file_system);
    if (external_file_could_be_planted(spec, image_of(out)) ||
        external_file_could_be_planted(spec, modules_of(out, "modules.dep")))
        return text_format("%s lies where a run could have replaced it; put it outside the writable grants",
                           image_of(out));
    return NULL;
}

const char *image_maker_path(void) { return install_path("libexec/aasm/aasm-vm-image"); }

static const char *identity_of(const char *path) {
    struct stat status = {0};
    stat(path, &status);
    return text_format("%s %ju %jd %jd.%ld ", path, (uintmax_t)status.st_ino, (intmax_t)status.st_size,
                       (intmax_t)status.st_ctim.tv_sec, status.st_ctim.tv_nsec);
}

/* Its standard output says what takes the time. */
static bool make_image(const struct guest_kernel *kernel, const char *directory, struct error *err) {
    struct process maker;
    char complaint[MAX_COMPLAINT_BYTES] = "";
    SCOPED_FD nothing = open("/dev/null", O_RDWR | O_CLOEXEC);
    SCOPED_FD errors = memfd_create("errors", MFD_CLOEXEC);
    const struct spawn_fd fds[] = {{nothing, STDIN_FILENO},
                                   {isatty(STDERR_FILENO) ? STDERR_FILENO : nothing, STDOUT_FILENO},
                                   {errors, STDERR_FILENO}};
    const char *const argv[] = {
        "aasm-vm-image", kernel->root, kernel->release, kernel->file_system, guest_init_path(),
        directory,       NULL};
    if (!spawn(&(struct spawn){image_maker_path(), argv, .fds = fds, .fd_count = COUNT(fds),
                               .flags = SPAWN_PDEATHSIG},
               &maker, err))
        return false;
    if (!process_wait(&maker, NULL)) return true;
    (void)!pread(errors, complaint, sizeof complaint - 1, 0);
    return error_set(err, 0,
                     "make the virtual machine's initramfs, which needs kmod, cpio, xz-utils and zstd: %s",
                     text_trim(complaint));
}

const char *image_prepare(const struct guest_kernel *kernel, const char *cache, struct error *err) {
    const char *sources = text_format("%s%s%s", identity_of(image_of(kernel)), identity_of(guest_init_path()),
                                      identity_of(image_maker_path())),
               *directory = path_join(cache, text_format("%s-%s-%08x", kernel->release, kernel->file_system,
                                                         text_hash(sources)));
    return access(directory, F_OK) == 0 || make_image(kernel, directory, err) ? directory : NULL;
}
