/* A virtual machine monitor. Another, such as Firecracker, would fill in the same struct. */
#pragma once

#include "backends/common/external_program.h"
#include "backends/guest/plans.h"

struct machine {
    const char *kernel, *initramfs; /* the first is an ELF image */
    uint64_t memory_bytes;
    unsigned processors;
    bool is_emulated;
    /* It has a vhost-user socket for each tag, from RUNTIME_FIRST_SERVER on. Otherwise it serves GUEST_ROOT
     * by 9p. */
    bool has_virtiofs;
};

/* The machine has a virtio serial port on RUNTIME_LINK, its console on standard output, and user-mode
 * networking at the addresses of plans.h. */
struct monitor {
    struct external_program program;
    const char *version_opening, *license;
    /* What follows the program's name. */
    strings (*arguments)(const struct machine *machine);
};

extern const struct monitor qemu_monitor;
