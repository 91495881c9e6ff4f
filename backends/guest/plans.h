/* What the supervisor tells the relay and, through it, the guest's init. Neither decides anything. */
#pragma once

#include "backends/linux/launch/plan.h"

#define RELAY_INSIDE RUNTIME_DIRECTORY "/aasm-relay"
#define GUEST_INIT_INSIDE "/dev/aasm/aasm-guest"

/* The relay's descriptor of its channel. Each session has a channel of its own. */
enum { RELAY_CHANNEL = 3, MAX_SESSIONS = 129 };

/* Where a process of the runtime finds its descriptors. */
enum { RUNTIME_LINK = 3, RUNTIME_FIRST_SERVER = 4, SERVER_LISTENER = 3, MAX_FILE_SERVERS = 2 };

struct runtime_command {
    strings argv;
};

struct runtime_plan {
    struct runtime_command monitor;
    uint32_t link_is_input; /* it gets the link as descriptor 0, and not as RUNTIME_LINK */
    /* Each gets a listening socket, and the monitor a connection to that. */
    VEC(struct runtime_command) file_servers;
    struct bytes setup;  /* a struct guest_setup */
    uint64_t file_bytes; /* the limit on a file that the relay writes for the program; or 0 */
};

/* A virtual machine has the sandbox's root twice, by these tags. */
#define CACHED_TAG "cached"
#define SHARED_TAG "shared"

/* The addresses that user-mode networking gives it. The proxy would refuse them, so they hide no host. */
#define MACHINE_NETWORK_V4 "169.254.97.0"
#define MACHINE_GATEWAY_V4 "169.254.97.2"
#define MACHINE_V4 "169.254.97.15"
#define MACHINE_NETWORK_V6 "fd61:6173:6d01::"
#define MACHINE_GATEWAY_V6 MACHINE_NETWORK_V6 "2"
#define MACHINE_V6 MACHINE_NETWORK_V6 "15"

/* The guest caches its root. These are mounted over that, in order. */
struct guest_mount {
    const char *path;
    uint32_t is_tmpfs; /* of the guest's own; otherwise it is the sandbox's `path`, not cached */
    uint32_t is_directory;
};
typedef VEC(struct guest_mount) guest_mounts;

struct guest_setup {
    uint32_t uid, gid;
    const char *host_name;
    /* The rest is for a virtual machine. `file_system` is "" under gVisor, whose runtime makes the mounts. */
    const char *file_system, *cached_options, *shared_options, *tmpfs_options;
    guest_mounts mounts;
    struct bytes entropy;
};

enum descriptor_kind { DESCRIPTOR_INPUT, DESCRIPTOR_OUTPUT, DESCRIPTOR_SOCKET, DESCRIPTOR_TERMINAL };

/* One program in the guest. */
struct session_plan {
    struct launch_plan
        launch; /* its terminal, limits, filters, working directory, arguments and environment */
    uint32_t umask;
    uint64_t ignored_signals, open_files, most_open_files;
    VEC(uint32_t) streams; /* an enum descriptor_kind each */
    VEC(struct session_descriptor {
        uint32_t number;
        uint32_t stream;
    }) descriptors;
};

struct bytes runtime_plan_encode(struct runtime_plan plan);
struct bytes guest_setup_encode(struct guest_setup setup);
struct bytes session_plan_encode(struct session_plan plan);
/* The results point into `encoded`. */
MUST_USE bool runtime_plan_decode(struct bytes encoded, struct runtime_plan *out, struct error *err);
MUST_USE bool guest_setup_decode(struct bytes encoded, struct guest_setup *out, struct error *err);
MUST_USE bool session_plan_decode(struct bytes encoded, struct session_plan *out, struct error *err);
