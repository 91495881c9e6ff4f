/* aasm-systemd user|system delegated UNIT    does the unit have Delegate= set?
 * aasm-systemd user|system scope PID         puts PID and itself in a new, delegated scope, and stays there
 *
 * It answers on descriptor 1 with a struct error, which is empty for a yes. */
#include "base/fd.h"
#include "base/number.h"
#include "base/os/random.h"
#include "cgroup/systemd.h"

#include <limits.h>
#include <stdio.h>
#include <systemd/sd-bus.h>

#define SERVICE "org.freedesktop.systemd1"
#define OBJECT "/org/freedesktop/systemd1"
#define MANAGER SERVICE ".Manager"

enum { WAIT_MICROSECONDS = 20 * 1000 * 1000 };

static bool check(int result, const sd_bus_error *failure, const char *what, struct error *err) {
    if (result >= 0) return true;
    return failure && failure->message ? error_set(err, 0, "%s", failure->message)
                                       : error_set(err, -result, "%s", what);
}

/* A manager is on its bus if there is one, and always on a socket of its own. The environment is not
 * consulted, as after su it names another user's. */
static bool connect_to(bool user, sd_bus **bus, struct error *err) {
    const char *directory = user ? text_format("/run/user/%u", geteuid()) : "/run";
    const char *path = user ? text_format("%s/bus", directory) : "/run/dbus/system_bus_socket";
    bool brokered = access(path, F_OK) == 0;
    if (!brokered) path = text_format("%s/systemd/private", directory);
    int result = sd_bus_new(bus);
    if (result >= 0) result = sd_bus_set_address(*bus, text_format("unix:path=%s", path));
    if (result >= 0) result = sd_bus_set_bus_client(*bus, brokered);
    if (result >= 0) result = sd_bus_set_method_call_timeout(*bus, WAIT_MICROSECONDS);
    return check(result < 0 ? result : sd_bus_start(*bus), NULL, path, err);
}

static bool is_delegated(sd_bus *bus, const char *unit, struct error *err) {
    sd_bus_error failure = SD_BUS_ERROR_NULL;
    char *object = NULL;
    int delegated = 0, result = sd_bus_path_encode(OBJECT "/unit", unit, &object);
    const char *interface = text_ends_with(unit, ".scope") ? SERVICE ".Scope" : SERVICE ".Service";
    if (result >= 0)
        result = sd_bus_get_property_trivial(bus, SERVICE, object, interface, "Delegate", &failure, 'b',
                                             &delegated);
    return check(result, &failure, unit, err) && (delegated || error_set(err, 0, "it is not delegated"));
}

struct job {
    const char *unit, *result;
};

static int on_job_removed(sd_bus_message *message, void *argument, sd_bus_error *unused) {
    struct job *job = argument;
    const char *object = NULL, *unit = NULL, *result = NULL;
    uint32_t id = 0;
    (void)unused;
    if (sd_bus_message_read(message, "uoss", &id, &object, &unit, &result) > 0 && text_equal(unit, job->unit))
        job->result = text_format("%s", result);
    return 0;
}

static bool await_job(sd_bus *bus, const struct job *job, struct error *err) {
    while (!job->result) {
        int result = sd_bus_process(bus, NULL);
        if (!result) result = sd_bus_wait(bus, WAIT_MICROSECONDS);
        if (!check(result ? result : -ETIMEDOUT, NULL, "wait for it", err)) return false;
    }
    return text_equal(job->result, "done") || error_set(err, 0, "its job ended as \"%s\"", job->result);
}

static bool start_scope(sd_bus *bus, uint32_t process, struct error *err) {
    static struct job job;
    sd_bus_error failure = SD_BUS_ERROR_NULL;
    const char *random = random_hex(16);
    if (!random) return error_set(err, errno, "getrandom");
    job.unit = text_format("aasm-%s.scope", random);
    int result = sd_bus_match_signal(bus, NULL, NULL, OBJECT, MANAGER, "JobRemoved", on_job_removed, &job);
    /* clang-format off */
    if (result >= 0)
        result = sd_bus_call_method(bus, SERVICE, OBJECT, MANAGER, "StartTransientUnit", &failure, NULL,
                                    "ssa(sv)a(sa(sv))", job.unit, "fail", 4,
                                    "Description", "s", "aasm run",
                                    "Delegate", "b", 1,
                                    "CollectMode", "s", "inactive-or-failed",
                                    "PIDs", "au", 2, (uint32_t)getpid(), process,
                                    0);
    /* clang-format on */
    return check(result, &failure, "start it", err) && await_job(bus, &job, err);
}

int main(int argc, char **argv) {
    static sd_bus *bus;
    struct error answer = {0};
    uint64_t process = 0;
    bool scope =
        argc == 4 && text_equal(argv[2], SYSTEMD_ASK_SCOPE) && number_parse(argv[3], INT_MAX, &process);
    if (!scope && (argc != 4 || !text_equal(argv[2], SYSTEMD_ASK_DELEGATED))) {
        fputs("aasm-systemd is started by \"aasm run\", and has no use by itself\n", stderr);
        return STATUS_USAGE;
    }
    bool yes = connect_to(text_equal(argv[1], SYSTEMD_USER), &bus, &answer) &&
               (scope ? start_scope(bus, (uint32_t)process, &answer) : is_delegated(bus, argv[3], &answer));
    sd_bus_close(bus);
    if (!fd_write_all(STDOUT_FILENO, &answer, sizeof answer) || !yes || !scope) _exit(!yes);
    for (;;) pause();
}
