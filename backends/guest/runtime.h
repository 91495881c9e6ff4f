/* What a backend with a guest kernel supplies. The rest of this folder runs that as the program of an aasm-ns
 * sandbox. */
#pragma once

#include "backends/guest/plans.h"
#include "backends/linux/host.h"

/* What a runtime is planned from, and into. */
struct guest_launch {
    const struct spec *spec; /* NULL for a trial */
    const struct ceilings *ceilings;
    struct launch_plan *sandbox; /* takes the runtime's own files */
    struct runtime_plan runtime;
    struct guest_setup setup; /* the ids, the host name and the mounts are filled in */
};

struct guest_runtime {
    const char *name; /* as in "the virtual machine has ended" */
    enum file_server file_server;
    /* It does not use the sandbox's sockets and share mapped files. So ports are forwarded, and there is no
     * shim. */
    bool is_machine;
    int boot_seconds;
    MUST_USE bool (*plan)(const struct guest_runtime *self, struct guest_launch *launch, struct error *err);
};

/* The private part of such a backend's capabilities. */
struct guest_host {
    struct linux_host linux_host;
    const struct guest_runtime *runtime; /* the backend embeds it in what its probe found */
};

static inline struct guest_host *guest_host_of(const struct capabilities *capabilities) {
    return CONTAINER_OF(linux_host_of(capabilities), struct guest_host, linux_host);
}

const char *guest_relay_path(void);
const char *guest_init_path(void);

/* Shows the runtime a file of the host's, or one that holds `content`. They return its path there. */
const char *guest_add_file(struct guest_launch *launch, const char *name, const char *source);
const char *guest_add_text(struct guest_launch *launch, const char *name, const char *content);
/* The same for a program, unless it lies in a system directory, beside the rest of its package. */
const char *guest_add_program(struct guest_launch *launch, const char *path);
void guest_add_device(struct guest_launch *launch, const char *path);
