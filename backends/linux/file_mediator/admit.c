#include "backends/linux/file_mediator/admit.h"

#include "backends/linux/file_mediator/areas.h"
#include "backends/linux/file_mediator/case_folding.h"
#include "backends/linux/file_mediator/client.h"
#include "backends/linux/file_mediator/discovery.h"
#include "backends/linux/file_mediator/git/index_lock.h"
#include "backends/linux/file_mediator/identity.h"
#include "backends/linux/file_mediator/mediator.h"
#include "backends/linux/file_mediator/views.h"
#include "base/os/atomic_file.h"
#include "base/path.h"

#include <errno.h>

static const char *discover(const struct target *target) {
    const char *problem = discovery_visit(path_parent(target->path));
    EACH (link, &target->links)
        if (!problem) problem = discovery_visit_link(*link);
    return problem;
}

struct judgement admit_judge(const struct target *target, struct change change) {
    const char *path = change.path = target->path;
    if (!change.type) change.type = target->status.st_mode ? target->status.st_mode & S_IFMT : S_IFREG;
    if (!(area_of(path) & RULE_GUARDED)) return (struct judgement){0};
    if (text_after(fold_case(path_name(path)), GUARDED_TEMPORARY_PREFIX))
        return (struct judgement){
            VERDICT_READ_ONLY, NULL, path, "aasm keeps that name for its own files", {0}};
    /* What is found holds for every later caller, whatever this one may see. */
    AS_INIT;
    const char *problem = discover(target);
    const struct judgement judgement = judge_change(change);
    if (problem && judgement.verdict != VERDICT_DENIED)
        return (struct judgement){VERDICT_READ_ONLY,
                                  NULL,
                                  path,
                                  text_format("cannot tell which hooks to protect: %s", problem),
                                  {0}};
    return judgement.verdict || change.kind != CHANGE_CONTENT ? judgement
                                                              : judge_other_names(path, &target->status);
}

int admit_refuse(const struct call *call, const char *path, const struct judgement *judgement,
                 const char *why) {
    struct guard_request *request = client_request(REQUEST_REFUSED, path, why ? why : judgement->why);
    request->action = call->action;
    request->guard_kind = judgement->verdict == VERDICT_DENIED ? GUARD_DENY : GUARD_PROTECT;
    request->origin = judgement->rule ? judgement->rule->origin : UINT32_MAX;
    request->root_length =
        (uint32_t)strlen(judgement->root && path_within(path, judgement->root) ? judgement->root : path);
    client_send(request);
    if (call->action >= ON_WRITE) index_lock_note_refusal(call);
    return EACCES;
}

int admit_links(const struct call *call, const struct target *target) {
    EACH (link, &target->links) {
        const struct judgement denial = judge_read(*link);
        if (denial.verdict) return admit_refuse(call, *link, &denial, NULL);
    }
    return 0;
}

/* The supervisor would act outside a Landlock domain that the caller has added. */
bool admit_can_hold(const struct call *call) {
    return file_mediator.plan->guard.holds && !call->landlock_domain;
}

int admit_target(const struct call *call, const struct judgement *judgement, struct target *target,
                 int futile) {
    const char *why = NULL, *path = target->path;
    if (judgement->verdict < VERDICT_PROTECTED) return 0;
    bool holds = judgement->verdict == VERDICT_PROTECTED && admit_can_hold(call);
    if (futile && !(holds && views_top_of(path))) return futile;
    if (!holds) return admit_refuse(call, path, judgement, NULL);
    int errnum = views_enter(judgement, target, &why);
    return why ? admit_refuse(call, path, judgement, why) : errnum;
}

int admit_replace_view(const struct call *call, const struct judgement *judgement, struct target *target,
                       mode_t mode, const char *link) {
    const char *why = NULL;
    if (mode && !S_ISREG(mode) && !S_ISDIR(mode) && !S_ISLNK(mode))
        return admit_refuse(call, target->path, judgement,
                            "only a file, a directory or a symlink can be held");
    int errnum = views_replace(target, mode, link, &why);
    return why ? admit_refuse(call, target->path, judgement, why) : errnum;
}
