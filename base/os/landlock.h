/* Landlock's interface as of ABI 9. Distribution headers lag the kernels that they run on. */
#pragma once

#include "base/error.h"

#include <stdint.h>
#include <sys/syscall.h>
#include <unistd.h>

enum landlock_right {
    RIGHT_EXECUTE = 1 << 0,
    RIGHT_WRITE_FILE = 1 << 1,
    RIGHT_READ_FILE = 1 << 2,
    RIGHT_READ_DIR = 1 << 3,
    RIGHT_REMOVE_DIR = 1 << 4,
    RIGHT_REMOVE_FILE = 1 << 5,
    RIGHT_MAKE_CHAR = 1 << 6,
    RIGHT_MAKE_DIR = 1 << 7,
    RIGHT_MAKE_REG = 1 << 8,
    RIGHT_MAKE_SOCK = 1 << 9,
    RIGHT_MAKE_FIFO = 1 << 10,
    RIGHT_MAKE_BLOCK = 1 << 11,
    RIGHT_MAKE_SYM = 1 << 12,
    RIGHT_REFER = 1 << 13,
    RIGHT_TRUNCATE = 1 << 14,
    RIGHT_IOCTL_DEV = 1 << 15,
    RIGHT_RESOLVE_UNIX = 1 << 16,

    RIGHTS_READ = RIGHT_EXECUTE | RIGHT_READ_FILE | RIGHT_READ_DIR,
    RIGHTS_REMOVE = RIGHT_REMOVE_DIR | RIGHT_REMOVE_FILE,
    RIGHTS_WRITE = RIGHTS_READ | RIGHTS_REMOVE | RIGHT_WRITE_FILE | RIGHT_TRUNCATE | RIGHT_MAKE_DIR |
                   RIGHT_MAKE_REG | RIGHT_MAKE_SOCK | RIGHT_MAKE_FIFO | RIGHT_MAKE_SYM | RIGHT_REFER,
    RIGHTS_DEVICE = RIGHT_READ_FILE | RIGHT_WRITE_FILE | RIGHT_TRUNCATE | RIGHT_IOCTL_DEV,
    /* The kernel rejects any other right on something that is not a directory. */
    RIGHTS_OF_FILES = RIGHTS_DEVICE | RIGHT_EXECUTE | RIGHT_RESOLVE_UNIX,
};

/* The ABI version that brought each feature. */
enum {
    ABI_REFER = 2,
    ABI_TRUNCATE = 3,
    ABI_TCP = 4,
    ABI_IOCTL_DEV = 5,
    ABI_SCOPES = 6,
    ABI_RESOLVE_UNIX = 9
};

enum { SCOPE_ABSTRACT_SOCKETS = 1 << 0, SCOPE_SIGNALS = 1 << 1 };
enum { NETWORK_RIGHT_BIND_TCP = 1 << 0, NETWORK_RIGHT_CONNECT_TCP = 1 << 1 };
enum { LANDLOCK_QUERY_VERSION = 1, LANDLOCK_PATH_RULE = 1 };

struct landlock_ruleset {
    uint64_t handled_files, handled_network, scoped;
};

struct __attribute__((packed)) landlock_path_rule {
    uint64_t rights;
    int32_t fd;
};

/* Negative, with errno set, if Landlock cannot be used. */
static inline int landlock_abi(void) {
    return (int)syscall(SYS_landlock_create_ruleset, NULL, 0, LANDLOCK_QUERY_VERSION);
}

/* A right that is left unhandled stays allowed, so this handles every file right that the ABI has. */
static inline struct landlock_ruleset landlock_handle_all(uint32_t abi) {
    uint64_t rights = (RIGHT_REFER << 1) - 1;
    if (abi >= ABI_TRUNCATE) rights |= RIGHT_TRUNCATE;
    if (abi >= ABI_IOCTL_DEV) rights |= RIGHT_IOCTL_DEV;
    if (abi >= ABI_RESOLVE_UNIX) rights |= RIGHT_RESOLVE_UNIX;
    return (struct landlock_ruleset){rights, 0,
                                     abi >= ABI_SCOPES ? SCOPE_ABSTRACT_SOCKETS | SCOPE_SIGNALS : 0};
}

/* A ruleset that handles all that, for a helper to confine itself. -1 on failure. */
int landlock_closed_ruleset(struct error *err);
