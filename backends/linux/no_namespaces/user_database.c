#include "backends/linux/no_namespaces/user_database.h"

#include "base/fd.h"
#include "base/os/spawn.h"
#include "base/path.h"
#include "policy/host/host_env.h"
#include "policy/host/system_directories.h"
#include "policy/lower/environment.h"

#include <fcntl.h>
#include <grp.h>
#include <limits.h>
#include <pwd.h>
#include <stdio.h>
#include <sys/stat.h>

#define GETENT "/usr/bin/getent"

enum { MAX_DATABASE_BYTES = 64 << 20 };

const char *const user_database_files[] = {"passwd", "group", "nsswitch.conf", NULL};

/* It runs outside the sandbox, with the modules that /etc names. So the job must not have been able to change
 * either, as it has in a container, whose supervisor has no state directory. */
static bool may_run_getent(const struct file_spec *files) {
    EACH (grant, &files->write)
        if (text_equal(grant->text, "/") || path_is_system(grant->text) || path_within(grant->text, "/etc"))
            return false;
    return files->host_env->state;
}

/* A static program cannot load the modules of the name service switch. "" if nothing is found. */
static const char *ask_name_services(const struct file_spec *files, const char *database,
                                     const strings *ids) {
    strings argv = {0};
    struct buffer found = {0};
    struct process getent;
    struct error err;
    int ends[2];
    if (!ids->count || !may_run_getent(files) || pipe2(ends, O_CLOEXEC) < 0) return "";
    SCOPED_FD output = ends[0];
    SCOPED_FD theirs = ends[1];
    SCOPED_FD null = open("/dev/null", O_RDWR | O_CLOEXEC);
    PUSH(&argv, GETENT);
    PUSH(&argv, database);
    EACH (id, ids) PUSH(&argv, *id);
    PUSH(&argv, NULL);
    const struct spawn_fd fds[] = {{null, STDIN_FILENO}, {theirs, STDOUT_FILENO}, {null, STDERR_FILENO}};
    const struct spawn request = {GETENT, argv.items, .fds = fds, .fd_count = COUNT(fds), SPAWN_SERVICE};
    if (!spawn(&request, &getent, &err)) return "";
    fd_drop(&theirs);
    bool is_whole = fd_read_all(output, MAX_DATABASE_BYTES, &found);
    process_kill(&getent);
    return is_whole ? buffer_text(&found) : "";
}

static FILE *open_text(const char *text) { return fmemopen((void *)text, strlen(text), "r"); }

/* The result lasts until the next call. */
static struct passwd *find_user(const char *text, uid_t uid) {
    FILE *file = open_text(text);
    struct passwd *user = NULL;
    while (file && (user = fgetpwent(file)) && user->pw_uid != uid) continue;
    if (file) fclose(file);
    return user;
}

static const struct group *find_group(const char *text, gid_t gid) {
    FILE *file = open_text(text);
    const struct group *group = NULL;
    while (file && (group = fgetgrent(file)) && group->gr_gid != gid) continue;
    if (file) fclose(file);
    return group;
}

/* The entry comes first, since a lookup takes the first that fits. A name service may give the hash of the
 * password, which is left out. */
static const char *with_user(const char *passwd, const struct passwd *user, const char *home) {
    struct buffer text = {0};
    const strings lines = text_split(passwd, '\n');
    const char *start = text_format("%s:", user->pw_name);
    buffer_printf(&text, "%sx:%u:%u:%s:%s:%s\n", start, user->pw_uid, user->pw_gid, user->pw_gecos,
                  home && !strpbrk(home, ":\n") ? home : user->pw_dir, user->pw_shell);
    EACH (line, &lines)
        if (!text_after(*line, start)) buffer_printf(&text, "%s\n", *line);
    return buffer_text(&text);
}

/* For an id that no name service knows, as containers have. */
static struct passwd made_up_user(const struct spec *spec, const char *passwd) {
    const struct account *account = &spec->invocation.account;
    const char *name = environment_get(&spec->environment, "USER");
    if (!name || !*name || strpbrk(name, ":\n") ||
        strstr(text_format("\n%s", passwd), text_format("\n%s:", name)))
        name = "aasm";
    return (struct passwd){(char *)name, "x", account->uid, account->gid, "", "/", "/bin/sh"};
}

/* NULL if the host's file has all of the program's groups that have a name. */
static const char *with_groups(const struct spec *spec) {
    const char *local = file_text("/etc/group", MAX_DATABASE_BYTES);
    gid_t *groups = arena_alloc(NGROUPS_MAX + 1, sizeof *groups);
    int others = spec->invocation.account.switched ? 0 : getgroups(NGROUPS_MAX, groups + 1);
    strings missing = {0};
    struct buffer added = {0};
    groups[0] = spec->invocation.account.gid;
    for (int i = 0; local && i <= others; i++)
        if (!find_group(local, groups[i])) PUSH(&missing, text_format("%u", groups[i]));
    strings_sort_unique(&missing);
    const char *remote = ask_name_services(&spec->files, "group", &missing);
    EACH (id, &missing) {
        const struct group *group = find_group(remote, (gid_t)strtoul(*id, NULL, 10));
        if (group) buffer_printf(&added, "%s:x:%u:\n", group->gr_name, group->gr_gid);
    }
    return added.length ? text_format("%s%s", added.data, local) : NULL;
}

/* The other services are out of the program's reach, or would give the real home. */
static const char *with_files_first(void) {
    const char *host = file_text("/etc/nsswitch.conf", MAX_DATABASE_BYTES);
    const strings lines = text_split(host ? host : "", '\n');
    struct buffer text = {0};
    EACH (line, &lines) {
        const char *entry = text_trim(*line), *colon = strchr(entry, ':');
        if (text_after(entry, "passwd:") || text_after(entry, "group:"))
            entry = text_format("%.*s: files %s", (int)(colon - entry), entry, colon + 1);
        buffer_printf(&text, "%s\n", entry);
    }
    return host ? buffer_text(&text) : NULL;
}

/* It gets its name only once it is whole. */
static bool write_file(const char *directory, const char *name, const char *text) {
    if (!text) return true;
    const char *path = path_join(directory, name), *partial = text_format("%s.new", path);
    SCOPED_FD file = open(partial, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR);
    return file >= 0 && fd_write_all(file, text, strlen(text)) &&
           fchmod(file, S_IRUSR | S_IWUSR | S_IRGRP | S_IROTH) == 0 && rename(partial, path) == 0;
}

/* An `x` sends su to /etc/shadow, and it fails if it cannot read that. No password matches a `*`. */
static const char *without_shadow(const char *passwd) {
    struct buffer text = {0};
    const strings lines = text_split(passwd, '\n');
    EACH (line, &lines) {
        const char *colon = strchrnul(*line, ':'), *rest = text_after(colon, ":x:");
        buffer_printf(&text, "%s\n",
                      rest ? text_format("%.*s:*:%s", (int)(colon - *line), *line, rest) : *line);
    }
    return buffer_text(&text);
}

bool user_database_write(const struct spec *spec, const char *home, bool has_many_users,
                         const char *directory) {
    const char *local = file_text("/etc/passwd", MAX_DATABASE_BYTES);
    uid_t uid = spec->invocation.account.uid;
    strings id = {0};
    if (!local) return false;
    const struct passwd *user = find_user(local, uid), made_up = made_up_user(spec, local);
    bool is_local = user;
    PUSH(&id, text_format("%u", uid));
    if (!is_local) user = find_user(ask_name_services(&spec->files, "passwd", &id), uid);
    if (!user && !home) home = spec->files.home;
    const char *passwd = home || !is_local ? with_user(local, user ? user : &made_up, home) : NULL;
    if (has_many_users && spec_access(&spec->files, "/etc/shadow") < ACCESS_READ)
        passwd = without_shadow(passwd ? passwd : local);
    if (!write_file(directory, "passwd", passwd)) return false;
    if (!is_local && !write_file(directory, "nsswitch.conf", with_files_first())) return false;
    return write_file(directory, "group", with_groups(spec));
}
