/* A distribution's kernel, and the initramfs that is made for it. */
#pragma once

#include "policy/spec.h"

struct guest_kernel {
    const char *root; /* which has boot/ and lib/modules/ */
    const char *release;
    const char *file_system; /* the module, virtiofs or 9p */
};

/* The newest that has the file system. NULL, or else the cause and the cure. `spec` may be NULL. */
const char *guest_kernel_find(const struct spec *spec, const char *file_system, struct guest_kernel *out);

const char *image_maker_path(void);
/* A directory in `cache` that has `vmlinux` and `initramfs`. It is made if need be. NULL on failure. */
const char *image_prepare(const struct guest_kernel *kernel, const char *cache, struct error *err);
