#include "backends/linux/file_mediator/git/secret_config.h"

#include "backends/linux/file_mediator/areas.h"
#include "backends/linux/file_mediator/case_folding.h"
#include "backends/linux/file_mediator/mediator.h"
#include "backends/linux/file_mediator/resolve.h"
#include "base/fd.h"
#include "base/format/git_secrets.h"
#include "base/os/landlock.h"
#include "base/path.h"

#include <fcntl.h>
#include <sys/fsuid.h>

enum { MAX_KEPT_COPIES = 16 };

static const strings *configs(void) { return &file_mediator.plan->guard.git_configs; }

bool secret_config_may_be(const char *path) {
    const char *slash = strrchr(path, '/'), *name = slash ? slash + 1 : path;
    EACH (config, configs())
        if (text_equal(name, path_name(*config))) return true;
    return false;
}

bool secret_config_at(const char *path) {
    const char *folded = configs()->count ? fold_case(path) : path;
    EACH (config, configs())
        if (text_equal(path, *config) || (text_equal(folded, fold_case(*config)) && path_may_fold_case(path)))
            return true;
    return false;
}

bool secret_config_is(const struct target *target) {
    struct stat status;
    if (target->errnum || !target->path || !S_ISREG(target->status.st_mode)) return false;
    if (secret_config_at(target->path)) return true;
    EACH (config, configs())
        if (target->status.st_nlink > 1 && lstat(*config, &status) == 0 &&
            status.st_dev == target->status.st_dev && status.st_ino == target->status.st_ino)
            return true;
    return false;
}

/* In a container each call is made as its caller, and only a file's owner can set its mode and times. */
static bool is_callers(int copy) {
    struct stat status;
    return fstat(copy, &status) == 0 && status.st_uid == (uid_t)setfsuid((uid_t)-1);
}

/* cp refuses a file whose inode changes between its stat and its open, so a copy is used again. */
static int copy_of(const char *text) {
    static int kept[MAX_KEPT_COPIES];
    static size_t made;
    struct bytes content;
    for (size_t i = 0; i < made && i < MAX_KEPT_COPIES; i++)
        if (is_callers(kept[i]) && !git_content_read(kept[i], GIT_FILE_CONFIG, &content) &&
            text_equal(content.data, text))
            return kept[i];
    int copy = bytes_seal((struct bytes){text, strlen(text)}), *slot = &kept[made % MAX_KEPT_COPIES];
    if (copy < 0) return -1;
    if (made++ >= MAX_KEPT_COPIES) close(*slot);
    return *slot = copy;
}

int secret_config_substitute(struct target *target) {
    struct bytes content = {"", 0};
    if (area_rights(target->path) & RIGHT_READ_FILE) {
        SCOPED_FD real = reopen_fd(target->file, O_RDONLY);
        if (real < 0) return errno;
        if (git_content_read(real, GIT_FILE_CONFIG, &content)) return EIO;
    }
    int copy = copy_of(git_secrets_hide(content.data));
    /* Git gives the next version the mode of what it read. */
    if (copy < 0 || fchmod(copy, target->status.st_mode & ACCESSPERMS) < 0 ||
        futimens(copy, (struct timespec[]){target->status.st_atim, target->status.st_mtim}) < 0)
        return errno;
    target->file = copy;
    return fstat(copy, &target->status) == 0 ? 0 : errno;
}

struct judgement secret_config_judge(struct judgement judgement, struct change change) {
    if (judgement.verdict > VERDICT_PROTECTED || !secret_config_at(change.path)) return judgement;
    if (judgement.verdict == VERDICT_PROTECTED || change.kind == CHANGE_LEAVE || !S_ISREG(change.type))
        return (struct judgement){
            VERDICT_READ_ONLY, NULL, change.path, "it holds a token that is hidden from the job", {0}};
    const struct git_file file = {GIT_FILE_CONFIG, path_parent(change.path), NULL};
    return judgement.verdict ? judgement : (struct judgement){VERDICT_CHECKED, NULL, change.path, NULL, file};
}

/* A text with a NUL is left for the check to refuse. */
void secret_config_restore(struct content *content) {
    if (!secret_config_at(content->path) || strlen(content->after.data) < content->after.length) return;
    const char *text = git_secrets_restore(content->before.data, content->after.data);
    content->after = (struct bytes){text, strlen(text)};
}
