/* The edits to a config. All else in it stays as it was. */
#include "base/os/install.h"
#include "base/path.h"
#include "oci/paths.h"
#include "oci/runtime/config.h"
#include "policy/net/network_spec.h"

#include <ctype.h>
#include <errno.h>

#include <json-c/json.h>

typedef struct json_object json;

enum { DEFAULT_PERIOD = 100000, LEAST_QUOTA = 1000 };

/* Runtimes written in Go take a key in any case, and the last one wins. To them the long s and the Kelvin
 * sign are cases of s and k. */
static bool matches_ignoring_case(const char *other, const char *key) {
    for (; *key; key++) {
        const char *exotic = tolower(*key) == 's' ? "\u017f" : tolower(*key) == 'k' ? "\u212a" : NULL;
        other = tolower((unsigned char)*other) == tolower(*key) ? other + 1
                : exotic                                        ? text_after(other, exotic)
                                                                : NULL;
        if (!other) return false;
    }
    return !*other;
}

/* Returns the member, which is created if it is missing. NULL if it has another type, or if another key
 * differs from `key` only in case. */
static json *member(json *parent, const char *key, json_type type, struct error *err) {
    if (!parent) return NULL;
    json_object_object_foreach(parent, other, unused) {
        (void)unused;
        if (!matches_ignoring_case(other, key) || text_equal(other, key)) continue;
        error_set(err, 0, "write %s as %s", other, key);
        return NULL;
    }
    json *value = json_object_object_get(parent, key);
    if (!value)
        return json_set(parent, key,
                        type == json_type_array ? json_object_new_array() : json_object_new_object());
    if (json_object_is_type(value, type)) return value;
    error_set(err, 0, "%s is not an %s", key, json_type_to_name(type));
    return NULL;
}

bool config_enter(json *process, struct error *err) {
    json *args = member(process, "args", json_type_array, err);
    if (!args) return false;
    if (!json_count(args)) return error_set(err, 0, "the process has no args, and so no program to confine");
    if (config_is_entered(process)) return true;
    json *entered = json_object_new_array();
    json_append(entered, json_new_exact_text(INSIDE_PROGRAM));
    json_append(entered, json_new_exact_text(ENTER_WORD));
    EACH_JSON (word, args) json_append(entered, json_object_get(word));
    json_set(process, "args", entered);
    return true;
}

static void remove_if(json *array, bool (*is_ours)(json *entry)) {
    for (size_t i = json_count(array); i--;)
        if (is_ours(json_object_array_get_idx(array, i))) json_object_array_del_idx(array, i, 1);
}

bool config_is_our_mount(json *mount) {
    const char *destination = json_text_at(mount, "destination"), *source = json_text_at(mount, "source");
    return (destination && path_within(path_join("/", destination), INSIDE_DIRECTORY)) ||
           json_is(mount, "destination", INSIDE_ALIAS) ||
           (source && text_ends_with(source, "/monitors/resolv.conf"));
}

static void add_mount(json *mounts, const char *destination, const char *source) {
    const strings options = text_split(source ? "bind,ro,nosuid,nodev" : "nosuid,nodev,mode=1777", ',');
    json *mount = json_append(mounts, json_object_new_object());
    json_set(mount, "destination", json_new_exact_text(destination));
    json_set(mount, "type", json_new_exact_text(source ? "bind" : "tmpfs"));
    json_set(mount, "source", json_new_exact_text(source ? source : "tmpfs"));
    json_set(mount, "options", json_new_exact_texts(&options));
}

/* Our mounts go last, so that no other mount covers them. */
static bool add_mounts(json *config, const struct settings *settings, bool networked, struct error *err) {
    json *mounts = member(config, "mounts", json_type_array, err);
    if (!mounts) return false;
    remove_if(mounts, config_is_our_mount);
    add_mount(mounts, INSIDE_DIRECTORY, NULL);
    add_mount(mounts, INSIDE_PROGRAM, install_executable());
    if (settings->exec_socket) add_mount(mounts, INSIDE_ALIAS, install_executable());
    add_mount(mounts, INSIDE_HELPERS, install_path("libexec/aasm"));
    add_mount(mounts, INSIDE_SOCKETS, settings_sockets(settings));
    if (networked) add_mount(mounts, "/etc/resolv.conf", settings_resolver(settings));
    return true;
}

static bool is_our_hook(json *hook) {
    json *args = json_at(hook, "args");
    return json_count(args) > 1 && json_is(json_object_array_get_idx(args, 0), "", "aasm-oci") &&
           json_is(json_object_array_get_idx(args, 1), "", "hook");
}

/* Our hook goes last, so that it sees any network that another hook has set up. It replaces one that an
 * earlier rewrite added. */
static bool add_hook(json *config, const char *stage, const struct settings *settings, struct error *err) {
    json *hooks = member(member(config, "hooks", json_type_object, err), stage, json_type_array, err);
    strings args = text_split(text_format("aasm-oci hook %s", stage), ' '),
            options = settings_arguments(settings);
    if (!hooks) return false;
    remove_if(hooks, is_our_hook);
    EACH (option, &options) PUSH(&args, *option);
    json *hook = json_append(hooks, json_object_new_object());
    json_set(hook, "path", json_new_exact_text(install_executable()));
    json_set(hook, "args", json_new_exact_texts(&args));
    return true;
}

/* 0 and below mean that there is no limit. */
static void lower_limit(json *parent, const char *key, uint64_t ceiling) {
    int64_t now = json_object_get_int64(json_object_object_get(parent, key)),
            value = ceiling < INT64_MAX ? (int64_t)ceiling : INT64_MAX;
    if (now <= 0 || now > value) json_set(parent, key, json_object_new_int64(value));
}

static json *resource(json *config, const char *name, struct error *err) {
    return member(member(member(config, "linux", json_type_object, err), "resources", json_type_object, err),
                  name, json_type_object, err);
}

static bool tighten_resources(json *config, const struct setting *settings, struct error *err) {
    const struct setting *memory = &settings[SETTING_MEMORY], *pids = &settings[SETTING_PIDS],
                         *cpus = &settings[SETTING_CPUS];
    json *of_memory = memory->stated ? resource(config, "memory", err) : NULL,
         *of_pids = pids->stated ? resource(config, "pids", err) : NULL,
         *of_cpu = cpus->stated ? resource(config, "cpu", err) : NULL;
    if ((memory->stated && !of_memory) || (pids->stated && !of_pids) || (cpus->stated && !of_cpu))
        return false;
    if (of_memory) {
        lower_limit(of_memory, "limit", memory->value);
        /* In an OCI config, `swap` limits memory and swap together. */
        lower_limit(of_memory, "swap", json_object_get_uint64(json_at(of_memory, "limit")));
    }
    if (of_pids) lower_limit(of_pids, "limit", pids->value);
    if (!of_cpu) return true;
    uint64_t period = json_object_get_uint64(json_at(of_cpu, "period")), quota = 0;
    if (!period) json_set(of_cpu, "period", json_object_new_uint64(period = DEFAULT_PERIOD));
    if (__builtin_mul_overflow(cpus->value, period, &quota)) return true;
    lower_limit(of_cpu, "quota", quota / 1000 > LEAST_QUOTA ? quota / 1000 : LEAST_QUOTA);
    return true;
}

static bool is_execve(json *name) { return json_is(name, "", "execve"); }

static bool names_no_call(json *rule) { return !json_count(json_at(rule, "names")); }

/* A call can have only one rule with no arguments. */
static bool notify_execve(json *config, const char *socket, struct error *err) {
    json *seccomp = member(member(config, "linux", json_type_object, err), "seccomp", json_type_object, err),
         *all = member(seccomp, "syscalls", json_type_array, err);
    const strings names = text_split("execve", ' ');
    if (!all) return false;
    if (!json_at(seccomp, "defaultAction"))
        json_set(seccomp, "defaultAction", json_new_exact_text("SCMP_ACT_ALLOW"));
    json_set(seccomp, "listenerPath", json_new_exact_text(socket));
    EACH_JSON (rule, all) remove_if(json_at(rule, "names"), is_execve);
    remove_if(all, names_no_call);
    json *rule = json_append(all, json_object_new_object());
    json_set(rule, "names", json_new_exact_texts(&names));
    json_set(rule, "action", json_new_exact_text("SCMP_ACT_NOTIFY"));
    return true;
}

bool config_rewrite(json *config, const struct settings *settings, const struct document *policy,
                    struct error *err) {
    const struct network_spec network = network_of(policy);
    if (!member(config, "annotations", json_type_object, err)) return false;
    if (!config_enter(member(config, "process", json_type_object, err), err)) return false;
    if (!add_mounts(config, settings, network.allowed.count, err)) return false;
    if (!add_hook(config, "createRuntime", settings, err)) return false;
    if (!add_hook(config, "poststop", settings, err)) return false;
    if (settings->exec_socket && !settings->refusal && !notify_execve(config, settings->exec_socket, err))
        return false;
    return tighten_resources(config, policy->settings, err);
}
