/* The tokens that policies, plans and reports share. Each token list ends with NULL. */
#pragma once

#include "base/macros.h"

#define DOMAINS(X)                                                                                           \
    X(DOMAIN_READ, "filesystem_read")                                                                        \
    X(DOMAIN_WRITE, "filesystem_write")                                                                      \
    X(DOMAIN_EGRESS, "network_egress")                                                                       \
    X(DOMAIN_NAMES, "name_resolution")                                                                       \
    X(DOMAIN_SYSCALL, "syscall")                                                                             \
    X(DOMAIN_PROCESS, "process_creation")                                                                    \
    X(DOMAIN_IPC, "ipc")                                                                                     \
    X(DOMAIN_CREDENTIAL, "credential")                                                                       \
    X(DOMAIN_RESOURCE, "resource")                                                                           \
    X(DOMAIN_TRANSACTION, "workspace_transaction")
enum domain { DOMAINS(AS_ENUM) DOMAIN_COUNT };
extern const char *const domain_tokens[];

#define BOUNDARIES(X)                                                                                        \
    X(BOUNDARY_SHARED_KERNEL, "shared_host_kernel")                                                          \
    X(BOUNDARY_USERSPACE_KERNEL, "userspace_kernel")                                                         \
    X(BOUNDARY_GUEST_KERNEL, "guest_kernel")
enum boundary { BOUNDARIES(AS_ENUM) };
extern const char *const boundary_tokens[];

/* Every list below runs from strictest to loosest, so that a cascade takes the lowest value. */
#define FAILURE_POSTURES(X)                                                                                  \
    X(FAIL_CLOSED, "fail_closed")                                                                            \
    X(FAIL_OPEN, "fail_open")                                                                                \
    X(FAIL_TRUNCATED, "silent_truncation")                                                                   \
    X(FAIL_OPEN_SILENT, "fail_open_silent")                                                                  \
    X(FAIL_NOT_APPLICABLE, "not_applicable")
enum failure_posture { FAILURE_POSTURES(AS_ENUM) };
extern const char *const failure_posture_tokens[];

#define SUPPORT_LEVELS(X)                                                                                    \
    X(SUPPORT_FULL, "full")                                                                                  \
    X(SUPPORT_PARTIAL, "partial")                                                                            \
    X(SUPPORT_NONE, "unsupported")
enum support { SUPPORT_LEVELS(AS_ENUM) };
extern const char *const support_tokens[];

enum { BROKER_REQUIRED, BROKER_NOT_REQUIRED };
extern const char *const broker_tokens[];

/* 0 is "none", and 1 provides the thing. */
extern const char *const baseline_tokens[];
extern const char *const cache_tokens[];
extern const char *const ask_tokens[];
enum { UNDOABLE_TRUE, UNDOABLE_FALSE };
extern const char *const undoable_tokens[];
extern const char *const git_identity_tokens[];
enum { TRANSACTION_REVIEW, TRANSACTION_COMMIT };
extern const char *const transaction_tokens[];

/* The capability tokens that take no name. */
extern const char *const capability_tokens[];
