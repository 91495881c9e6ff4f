#include "policy/lower/setup.h"

#include "base/path.h"
#include "policy/lower/environment.h"
#include "policy/rules.h"

enum { MAX_NAMED_SETTINGS = 6 };

static bool wants(const struct policy *policy, enum setting_id id) {
    return policy->effective->settings[id].value;
}

static void lower_ignore_file(const struct git_repository *git, struct file_spec *files,
                              struct diagnostics *found) {
    if (!git->ignore_path || spec_access(files, git->ignore_path) == ACCESS_DENIED) return;
    if (git->ignore_problem)
        diagnose_error(found, NULL, "cannot copy git's global ignore file %s: %s", git->ignore_path,
                       git->ignore_problem);
    else if (git->ignore)
        PUSH(&files->home_files, (struct home_file){".config/git/ignore", git->ignore});
}

/* If a grant lets the tool write its usual place, that is where the user wants it. */
static bool uses_cache(const struct policy *policy, const struct file_spec *files,
                       const struct toolchain_entry *entry) {
    if (!files->cache || !files->baseline) return false;
    if (spec_access(files, path_join(resolve_path(files->home).path, ".cache")) == ACCESS_WRITE) return false;
    EACH (item, &policy->setup.items)
        if (item->entry == entry && item->kind == SETUP_PACKAGES && files->write.count &&
            rules_holding(&files->write, resolve_path(item->name).path))
            return false;
    return true;
}

/* A store that no grant touches is out of reach anyway, and must not hide our copy. */
static void uncover(struct file_spec *files, const char *path) {
    const struct rule *store = rules_holding(&files->credential_paths, path);
    if (!store || rules_holding(&files->read, store->text) || spec_grants_part_of(files, store->text)) return;
    rules others = {0};
    EACH (rule, &files->credential_paths)
        if (rule != store) PUSH(&others, *rule);
    files->credential_paths = others;
}

static void add_home_file(struct spec *spec, const char *name, const char *content) {
    struct file_spec *files = &spec->files;
    const char *path = path_join(resolve_path(files->home).path, name);
    uncover(files, path);
    if (spec_access(files, path) == ACCESS_DENIED && !spec_denies(files, path))
        PUSH(&spec->warnings,
             text_format("the settings in ~/%s do not apply, since a grant shows the directory and hides the "
                         "file; grant less, or pass it whole with --read %s",
                         name, text_for_shell(path)));
    else
        PUSH(&files->home_files, (struct home_file){name, content});
}

static void lower_file(const struct policy *policy, const struct setup_item *item, struct spec *spec) {
    struct file_spec *files = &spec->files;
    const char *content = item->value;
    EACH (source, &item->sources) {
        if (spec_denies(files, resolve_path(*source).path)) content = NULL;
        PUSH(&files->copied_settings, path_join(resolve_path(path_parent(*source)).path, path_name(*source)));
    }
    if (item->in_cache && uses_cache(policy, files, item->entry))
        PUSH(&files->cache_files, (struct home_file){item->in_cache, content});
    else if (content)
        add_home_file(spec, item->name, content);
}

static const struct rule *socket_named(const struct file_spec *files, const char *start) {
    EACH (socket, &files->sockets)
        if (text_after(path_name(socket->text), start)) return socket;
    return NULL;
}

/* Gpg needs the public keys, and finds the agent through a file in its own directory. */
static void lead_to_gpg_agent(const struct policy *policy, const struct rule *socket, struct spec *spec) {
    static const char *const public_files[] = {"pubring.kbx", "pubring.gpg", "trustdb.gpg"};
    struct file_spec *files = &spec->files;
    const char *directory = path_join(resolve_path(files->home).path, ".gnupg");
    for (size_t i = 0; i < COUNT(public_files); i++) {
        struct resolved_path *place = NEW(struct resolved_path);
        *place = resolve_path(path_join(directory, public_files[i]));
        if (S_ISREG(place->mode) && !place->links.count && !policy_forbids(policy, LIST_READ, place->path))
            PUSH(&files->read, (struct rule){place->path, .place = place, .origin = socket->origin});
    }
    rules_normalise(&files->read);
    if (rules_holding(&files->read, directory)) return;
    rules stores = {0};
    EACH (rule, &files->credential_paths)
        if (!text_equal(rule->text, directory)) PUSH(&stores, *rule);
    files->credential_paths = stores;
    PUSH(&files->home_files,
         (struct home_file){".gnupg/gpg.conf", "no-auto-check-trustdb\nno-permission-warning\n"});
    if (text_equal(socket->text, path_join(directory, "S.gpg-agent"))) return;
    PUSH(&files->home_files,
         (struct home_file){".gnupg/S.gpg-agent", text_format("%%Assuan%%\nsocket=%s\n", socket->text)});
}

static const char *granted_ssh_agent(const struct file_spec *files) {
    const char *agent = host_env_getenv(files->host_env, "SSH_AUTH_SOCK");
    return agent && *agent == '/' && files->sockets.count &&
                   rules_find(&files->sockets, resolve_path(agent).path)
               ? agent
               : NULL;
}

static void lower_signing(const struct policy *policy, struct spec *spec) {
    static const char *const untrue[] = {"false", "no", "off", "0", "", NULL};
    const git_entries *settings = &policy->git.user_settings;
    const char *signs = git_config_get(settings, "commit.gpgsign"),
               *format = git_config_get(settings, "gpg.format");
    const struct rule *gpg = socket_named(&spec->files, "S.gpg-agent");
    if (gpg) lead_to_gpg_agent(policy, gpg, spec);
    if (!signs || words_find(untrue, signs) >= 0 || !policy->git.git_dir || gpg ||
        granted_ssh_agent(&spec->files))
        return;
    PUSH(&spec->warnings,
         text_format("git signs your commits, so they fail unless you pass --unix-socket %s",
                     format && text_equal(format, "ssh") ? "\"$SSH_AUTH_SOCK\""
                                                         : "\"$(gpgconf --list-dirs agent-extra-socket)\""));
}

static void name_dropped(const struct setup *setup, struct spec *spec) {
    strings names = {0};
    size_t count = 0;
    EACH (item, &setup->items) {
        if (item->kind != SETUP_DROPPED) continue;
        notes_add(&spec->gaps, DOMAIN_READ, "left out %s from %s", item->name, item->value);
        const char *name =
            text_format("%s (%.*s)", item->name, (int)(strstr(item->value, ": ") - item->value), item->value);
        if (!strings_contain(&names, name) && count++ < MAX_NAMED_SETTINGS) PUSH(&names, name);
    }
    if (count)
        PUSH(&spec->warnings,
             text_format("left out of your settings: %s%s; `aasm policy show` says why",
                         strings_join(&names, ", "), count > names.count ? ", and more" : ""));
}

static bool is_named(const struct file_spec *files, const char *path) {
    const struct rule *grant = rules_find(&files->read, path);
    return grant && !grant->implicit;
}

static void lower_repository_configs(const struct git_repository *git, struct spec *spec) {
    struct file_spec *files = &spec->files;
    EACH (config, &git->configs_with_secrets) {
        const char *path = resolve_path(*config).path;
        if (spec_access(files, path) >= ACCESS_READ && !is_named(files, path))
            PUSH(&files->git_secret_configs, path);
    }
    EACH (config, &git->included_configs) {
        const struct resolved_path place = resolve_path(*config);
        if (S_ISREG(place.mode) && spec_access(files, place.path) == ACCESS_UNGRANTED)
            PUSH(&files->git_ungranted_configs, place.path);
    }
    strings_sort_unique(&files->git_secret_configs);
    strings_sort_unique(&files->git_ungranted_configs);
    if (!files->git_secret_configs.count) return;
    const char *first = files->git_secret_configs.items[0];
    PUSH(&spec->warnings,
         text_format("git cannot log in with the token in %s%s, which is hidden; --read %s shows it", first,
                     files->git_secret_configs.count > 1 ? " and other config files" : "",
                     text_for_shell(first)));
}

void lower_setup_files(const struct policy *policy, struct spec *spec, struct diagnostics *found) {
    struct file_spec *files = &spec->files;
    EACH (directory, &policy->setup.listed) {
        const struct resolved_path resolved = resolve_path(*directory);
        if (S_ISDIR(resolved.mode) && !S_ISLNK(resolve_path_parent(*directory).mode) &&
            spec_access(&spec->files, resolved.path) == ACCESS_UNGRANTED &&
            spec_grants_part_of(&spec->files, path_parent(resolved.path)))
            PUSH(&spec->files.listed, resolved.path);
    }
    EACH (note, &policy->setup.skipped) notes_add(&spec->gaps, DOMAIN_READ, "%s", *note);
    lower_repository_configs(&policy->git, spec);
    if (wants(policy, SETTING_GIT_IDENTITY)) lower_ignore_file(&policy->git, files, found);
    if (!wants(policy, SETTING_USER_SETTINGS)) {
        if (wants(policy, SETTING_GIT_IDENTITY) && policy->git.identity)
            PUSH(&files->home_files, (struct home_file){".gitconfig", policy->git.identity});
        return;
    }
    EACH (item, &policy->setup.items) {
        if (item->kind == SETUP_FILE) lower_file(policy, item, spec);
        if (item->kind == SETUP_PACKAGES && item->sources.count && uses_cache(policy, files, item->entry))
            PUSH(&files->packages, item);
    }
    if (wants(policy, SETTING_GIT_IDENTITY)) lower_signing(policy, spec);
    name_dropped(&policy->setup, spec);
}

static bool is_free(const struct policy *policy, const struct spec *spec, const char *name) {
    return !environment_get(&spec->environment, name) && !strings_contain(&policy->secret_names, name);
}

static void set_variable(struct spec *spec, const char *name, const char *value) {
    strings removed = {0};
    environment_set(&spec->environment, name, value);
    if (!strings_contain(&spec->removed, name)) return;
    EACH (other, &spec->removed)
        if (!text_equal(*other, name)) PUSH(&removed, *other);
    spec->removed = removed;
    PUSH(&spec->delegated, name);
    strings_sort_unique(&spec->delegated);
}

static void add_alias(const struct setup_item *item, struct spec *spec) {
    struct file_spec *files = &spec->files;
    const char *name = text_after(item->value, "${CACHE}/"), *spelling = item->sources.items[0];
    const struct resolved_path place = resolve_path(spelling);
    if (!name || !S_ISDIR(place.mode) || spec_access(files, place.path) == ACCESS_DENIED) return;
    if (spec_access(files, place.path) == ACCESS_WRITE)
        environment_set(&spec->environment, item->name, spelling);
    else if (!place.links.count && !spec_grants_part_of(files, place.path))
        PUSH(&files->cache_aliases, (struct cache_alias){item->name, place.path, name});
}

/* A value that starts with the variable itself adds to it. Any other replaces the host's, which names the
 * host's cache. */
static void set_cache_variable(const struct policy *policy, const struct setup_item *item,
                               struct spec *spec) {
    const char *added = text_after(item->value, text_format("${%s}", item->name)),
               *old = environment_get(&spec->environment, item->name);
    if (!uses_cache(policy, &spec->files, item->entry) || (!added && !is_free(policy, spec, item->name)))
        return;
    environment_set(&spec->environment, item->name,
                    added ? text_trim(text_format("%s%s", old ? old : "", added)) : item->value);
    PUSH(&spec->expanded, item->name);
    if (item->sources.count) add_alias(item, spec);
}

void lower_setup_variables(const struct policy *policy, struct spec *spec) {
    if (!wants(policy, SETTING_USER_SETTINGS)) return;
    spec->authorities = policy->setup.authorities;
    EACH (item, &policy->setup.items)
        if (item->kind == SETUP_VARIABLE && is_free(policy, spec, item->name) &&
            !policy_forbids(policy, LIST_ENV, item->name))
            set_variable(spec, item->name, item->value);
    EACH (item, &policy->setup.items)
        if (item->kind == SETUP_CACHE) set_cache_variable(policy, item, spec);
    const char *agent = granted_ssh_agent(&spec->files);
    if (agent && is_free(policy, spec, "SSH_AUTH_SOCK") && !policy_forbids(policy, LIST_ENV, "SSH_AUTH_SOCK"))
        set_variable(spec, "SSH_AUTH_SOCK", agent);
}
