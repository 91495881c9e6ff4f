#include "backends/linux/file_mediator/nested_landlock.h"

#include "backends/linux/file_mediator/caller.h"
#include "backends/linux/file_mediator/mediator.h"
#include "base/fd.h"
#include "base/os/process.h"

#include <fcntl.h>
#include <linux/kcmp.h>
#include <pthread.h>
#include <sys/resource.h>
#include <sys/syscall.h>

/* Domain N has the limit FIRST_MARK - N, so that a later one is always lower. */
enum { MAX_DOMAINS = 65536, FIRST_MARK = 1 << 30, STACK_BYTES = 1 << 20 };

struct domain {
    int ruleset; /* -1 if it could not be copied */
    size_t parent;
};

static VEC(struct domain) domains;

int nested_landlock_identify(struct call *call) {
    struct rlimit limit;
    if (!domains.count) return 0;
    if (prlimit(notif_thread(&call->notif), RLIMIT_LOCKS, NULL, &limit) < 0) return errno;
    call->landlock_domain = limit.rlim_max < FIRST_MARK ? FIRST_MARK - limit.rlim_max : 0;
    return call->landlock_domain <= domains.count ? 0 : EPERM;
}

static bool is_ruleset(const struct call *call, int number) {
    char link[64] = "";
    return readlinkat(file_mediator.proc, caller_entry(call, text_format("fd/%d", number)), link,
                      sizeof link - 1) < 0
               ? errno != ENOENT
               : text_equal(link, "anon_inode:[landlock-ruleset]");
}

/* Go applies one ruleset in each of its threads. */
static bool is_latest_ruleset(const struct call *call, int ruleset) {
    if (!call->landlock_domain) return false;
    int latest = domains.items[call->landlock_domain - 1].ruleset;
    return syscall(SYS_kcmp, getpid(), getpid(), KCMP_FILE, latest, ruleset) == 0;
}

int nested_landlock_restrict(struct call *call) {
    int errnum = nested_landlock_identify(call), number = notif_int(&call->notif, 0);
    if (errnum) return errnum;
    if (!is_ruleset(call, number)) return CONTINUE;
    SCOPED_FD process = pidfd_of(caller_process(call));
    SCOPED_FD ruleset = (int)syscall(SYS_pidfd_getfd, process, number, 0);
    if (is_latest_ruleset(call, ruleset)) return CONTINUE;
    if (domains.count == MAX_DOMAINS) return E2BIG;
    rlim_t mark = FIRST_MARK - domains.count - 1;
    if (prlimit(notif_thread(&call->notif), RLIMIT_LOCKS, &(struct rlimit){mark, mark}, NULL) < 0)
        return EPERM;
    const struct domain domain = {fd_take(&ruleset), call->landlock_domain};
    ARENA_USE(NULL);
    PUSH(&domains, domain);
    return CONTINUE;
}

/* The limit has no effect, so a call that only sets it can succeed. */
int nested_landlock_keep_limit(const struct call *call) {
    const struct seccomp_data *data = &call->notif.request.data;
    if (data->nr != SYS_prlimit64) return 0;
    return !data->args[2] ? CONTINUE : data->args[3] ? EPERM : 0;
}

static bool enter_domain(size_t index) {
    if (!index) return true;
    const struct domain *domain = &domains.items[index - 1];
    if (domain->ruleset < 0 || !enter_domain(domain->parent)) return false;
    return syscall(SYS_landlock_restrict_self, domain->ruleset, 0) == 0;
}

struct job {
    struct call *call;
    int (*handler)(struct call *call);
    struct arena *arena;
    int result;
};

static void *run_job(void *argument) {
    struct job *job = argument;
    ARENA_USE(job->arena);
    if (enter_domain(job->call->landlock_domain)) job->result = job->handler(job->call);
    return NULL;
}

int nested_landlock_run(struct call *call, int (*handler)(struct call *call)) {
    pthread_attr_t attributes;
    pthread_t thread;
    if (!call->landlock_domain) return handler(call);
    /* The thread could not open the file that the umask is read from, so that is done here. */
    if (caller_adopt_umask(call) < 0 || pthread_attr_init(&attributes) != 0) return EACCES;
    struct job job = {call, handler, arena_use(NULL), EACCES};
    arena_use(job.arena);
    int errnum = pthread_attr_setstacksize(&attributes, STACK_BYTES);
    if (!errnum) errnum = pthread_create(&thread, &attributes, run_job, &job);
    pthread_attr_destroy(&attributes);
    if (errnum) return errnum;
    pthread_join(thread, NULL);
    if (job.result != LEAVE_DOMAIN) return job.result;
    call->landlock_domain = 0;
    return handler(call);
}
