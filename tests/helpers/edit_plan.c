/* aasm-run, except that the finished plan is edited on its way to the real launcher. The product has no such
 * switch.
 *
 *   TEST_EXPOSE=DIR    also mounts DIR, writable, at /exposed, so that only Landlock stands in the way
 *   TEST_ALLOW_ALL=1   gives Landlock one more rule, which allows everything, so that only the mounts do
 *   TEST_ABI=N         uses no more of Landlock than ABI N has
 *   TEST_WAIT=FILE     between planning and launch, creates FILE and waits for it to be removed
 */
#include "backends/ns/backend.h"
#include "backends/ns/plan.h"
#include "backends/ns/sandbox.h"
#include "base/fd.h"
#include "runner/cli/commands/commands.h"

#include <fcntl.h>

/* The bits from RULE_GUARDED up are flags. */
#define EVERY_RIGHT (RULE_GUARDED - 1)

static struct backend edited;
const struct backend *const backends[] = {&edited, NULL};

strings backend_programs(void) { return (strings){0}; }

static void probe(const struct backend *self, enum probe depth, const struct spec *spec,
                  struct capabilities *out) {
    const char *abi = getenv("TEST_ABI");
    ns_backend.probe(self, depth, spec, out);
    if (abi) linux_host_of(out)->landlock_abi = (unsigned)strtoul(abi, NULL, 10);
}

static void edit(struct launch_plan *plan) {
    const char *exposed = getenv("TEST_EXPOSE"), *gate = getenv("TEST_WAIT");
    if (exposed)
        PUSH(&plan->mounts, (struct mount_op){MOUNT_HOST, MOUNT_CREATE, S_IFDIR, "/exposed", exposed, NULL});
    if (getenv("TEST_ALLOW_ALL")) PUSH(&plan->rules, (struct access_rule){"/", EVERY_RIGHT});
    if (gate && mknod(gate, S_IFREG | 0600, 0) == 0)
        for (int i = 0; i < 1000 && access(gate, F_OK) == 0; i++) usleep(10000);
}

static bool create(const struct backend *self, const struct sandbox_request *request, struct sandbox **out,
                   struct error *err) {
    struct ns_sandbox *ns = ns_sandbox_new(self, request);
    struct linux_sandbox *sandbox = &ns->linux_sandbox;
    *out = &sandbox->base;
    if (!mount_watch_open(&ns->watch, err) || !ns_spawn(sandbox, err) || !ns_plan(ns, err)) return false;
    edit(&sandbox->plan);
    return ns_build(sandbox, err);
}

int main(int argc, char **argv) {
    edited = ns_backend;
    edited.probe = probe;
    edited.create = create;
    return argc > 1 ? command_run(argv + 1, true) : STATUS_USAGE;
}
