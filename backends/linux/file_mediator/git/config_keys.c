#include "backends/linux/file_mediator/git/config_keys.h"

#include <ctype.h>

/* `*` stands for any subsection. */
static const struct {
    enum git_key_kind kind;
    const char *keys;
} lists[] = {
    /* What init and clone write. */
    {GIT_KEY_LISTED,
     "core.bare core.filemode core.ignorecase core.logallrefupdates core.precomposeunicode "
     "core.repositoryformatversion core.sharedrepository core.symlinks extensions.objectformat "
     "extensions.refstorage extensions.relativeworktrees extensions.submodulepathconfig "
     "receive.denynonfastforwards "
     "lfs.repositoryformatversion lfs.*.access lfs.*.locksverify"},
    {GIT_KEY_WORKTREE, "core.worktree"},
    /* Tracking, and remotes. */
    {GIT_KEY_LISTED,
     "branch.*.description branch.*.gh-merge-base branch.*.merge branch.*.rebase branch.*.vscode-merge-base "
     "fetch.prune pull.ff pull.rebase push.autosetupremote push.default push.followtags rerere.enabled "
     "remote.*.fetch "
     "remote.*.gh-resolved remote.*.mirror remote.*.partialclonefilter remote.*.promisor remote.*.prune "
     "remote.*.push remote.*.tagopt"},
    {GIT_KEY_URL, "branch.*.pushremote branch.*.remote extensions.partialclone remote.*.pushurl remote.*.url "
                  "remote.pushdefault submodule.*.url"},
    /* Submodules. */
    {GIT_KEY_LISTED,
     "submodule.*.active submodule.*.branch submodule.*.ignore submodule.*.shallow submodule.active"},
    {GIT_KEY_UPDATE_MODE, "submodule.*.update"},
    /* Identity, line endings, sparse checkout and housekeeping. */
    {GIT_KEY_LISTED,
     "author.email author.name committer.email committer.name user.email user.name core.autocrlf core.eol "
     "core.sparsecheckout core.sparsecheckoutcone extensions.worktreeconfig index.sparse gc.auto "
     "maintenance.auto"},
};

enum git_key_kind git_key_kind(const char *key) {
    const char *first = strchr(key, '.'), *last = strrchr(key, '.');
    if (!first) return GIT_KEY_UNLISTED;
    const char *word =
        first == last ? text_format(" %s ", key) : text_format(" %.*s.*%s ", (int)(first - key), key, last);
    for (size_t i = 0; i < COUNT(lists); i++)
        if (strstr(text_format(" %s ", lists[i].keys), word)) return lists[i].kind;
    return GIT_KEY_UNLISTED;
}

bool git_url_is_plain(const char *url) {
    static const char *const schemes[] = {"file", "git", "git+ssh", "http", "https", "ssh", "ssh+git", NULL};
    size_t length = 0;
    for (const char *at = url; *at; at++)
        if (iscntrl((unsigned char)*at)) return false;
    while (isalnum((unsigned char)url[length]) || (url[length] && strchr("+.-", url[length]))) length++;
    const char *host = text_after(url + length, "://");
    if (*url == '-' || *url == '~' || text_after(url + length, "::")) return false;
    if (!host) return true;
    /* Git decodes a file URL before it looks for the path. */
    return words_find(schemes, text_slice(url, length)) >= 0 && *host != '-' &&
           !(text_after(url, "file:") && strpbrk(url, "%~"));
}

bool git_update_mode_is_plain(const char *value) {
    static const char *const modes[] = {"checkout", "merge", "none", "rebase", NULL};
    return words_find(modes, value) >= 0;
}

bool git_strategy_is_plain(const char *name) {
    static const char *const names[] = {"octopus", "ort", "ours", "recursive", "resolve", "subtree", NULL};
    return words_find(names, name) >= 0;
}
