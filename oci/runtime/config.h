/* A container's config.json, or the process of an exec: reading it, and making it start through us. */
#pragma once

#include "base/format/json_read.h"
#include "base/format/json_write.h"
#include "oci/runtime/settings.h"
#include "policy/document.h"

enum { MAX_CONFIG_BYTES = 16 << 20 };

/* NULL on failure. A NULL `path` is standard input. */
struct json_object *config_read(const char *path, struct error *err);
/* Leaves the old file or the new one, whole. */
MUST_USE bool config_write(const char *path, struct json_object *config, struct error *err);

/* Whether its annotation says that it is a pod's pause container, which only holds the pod's namespaces. */
bool config_is_pod_holder(struct json_object *config);
/* The file of the policy that its annotation names; NULL on failure. */
const char *config_policy_path(struct json_object *config, const struct settings *settings,
                               struct error *err);
/* The real path of its root on the host, or NULL. */
const char *config_root(struct json_object *config, const char *bundle);
/* Whether it gets a new network namespace. */
bool config_has_own_network(struct json_object *config);
bool config_is_our_mount(struct json_object *mount);
bool config_is_entered(struct json_object *process);

/* Both are idempotent. config_enter prefixes the arguments of a process with aasm-oci. */
MUST_USE bool config_enter(struct json_object *process, struct error *err);
MUST_USE bool config_rewrite(struct json_object *config, const struct settings *settings,
                             const struct document *policy, struct error *err);
