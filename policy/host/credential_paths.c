#include "policy/host/credential_paths.h"

#include "base/fd.h"
#include "base/path.h"
#include "policy/compose/resolve.h"
#include "policy/rules.h"

#include <fcntl.h>
#include <limits.h>

/* These two are in the order of path_compare, which saves sorting them at every start. Where a tool keeps
 * programs or packages beside its secrets, only the secrets are named. */
/* clang-format off */
static const char *const in_etc[] = {
    "gshadow", "gshadow-", "krb5.keytab", "rancher/k3s/k3s.yaml", "shadow",
    "shadow-", "ssh/ssh_host_ecdsa_key", "ssh/ssh_host_ed25519_key",
    "ssh/ssh_host_rsa_key", "ssl/private",
};

static const char *const in_home[] = {
    ".aliyun", ".authinfo", ".authinfo.gpg", ".aws", ".azure", ".boto", ".bundle/config",
    ".cache/huggingface/stored_tokens", ".cache/huggingface/token", ".cargo/credentials",
    ".cargo/credentials.toml", ".claude/.credentials.json", ".claude.json", ".codeium",
    ".codex/.credentials.json", ".codex/auth.json", ".composer/auth.json", ".config/.wrangler/config",
    ".config/BraveSoftware", ".config/Code/User/globalStorage/state.vscdb",
    ".config/Cursor/User/globalStorage/state.vscdb", ".config/argocd", ".config/chromium",
    ".config/composer/auth.json", ".config/containers/auth.json", ".config/cursor/auth.json", ".config/doctl",
    ".config/gcloud", ".config/gh", ".config/git/credentials", ".config/github-copilot", ".config/glab-cli",
    ".config/google-chrome", ".config/google-chrome-beta", ".config/google-chrome-unstable",
    ".config/goose/secrets.yaml", ".config/hcloud", ".config/helm/registry", ".config/helm/repositories.yaml",
    ".config/hub", ".config/microsoft-edge", ".config/mozilla", ".config/netlify", ".config/op",
    ".config/opera", ".config/pnpm/auth.ini", ".config/pnpm/rc", ".config/pypoetry/auth.toml",
    ".config/rclone", ".config/scw", ".config/sops", ".config/stripe", ".config/vivaldi",
    ".copilot/config.json", ".databrickscfg", ".docker", ".fly/config.yml", ".gem/credentials",
    ".gemini/.env", ".gemini/mcp-oauth-tokens.json", ".gemini/oauth_creds.json", ".git-credentials", ".gnupg",
    ".gradle/gradle.properties", ".kaggle", ".kube", ".librewolf", ".local/share/amp/secrets.json",
    ".local/share/com.vercel.cli", ".local/share/gem/credentials", ".local/share/keyrings",
    ".local/share/kwalletd", ".local/share/opencode/auth.json", ".local/share/opencode/mcp-auth.json",
    ".local/share/pki", ".local/share/python_keyring", ".local/share/uv/credentials",
    ".m2/settings-security.xml", ".m2/settings.xml", ".mcp-auth", ".mozilla", ".my.cnf", ".mylogin.cnf",
    ".netrc", ".npmrc", ".nuget/NuGet/NuGet.Config", ".oci", ".password-store", ".pgpass", ".pki",
    ".pulumi/credentials.json", ".pypirc", ".qwen/oauth_creds.json", ".s3cfg", ".ssh", ".terraform.d",
    ".terraformrc", ".thunderbird", ".var/app/com.brave.Browser", ".var/app/com.google.Chrome",
    ".var/app/org.chromium.Chromium", ".var/app/org.mozilla.firefox", ".vault-token", ".wrangler/config",
    ".yarnrc.yml", "snap/brave", "snap/chromium", "snap/firefox",
};

static const struct base_directory {
    const char *prefix, *variable;
} base_directories[] = {
    {".cache/", "XDG_CACHE_HOME"},
    {".config/", "XDG_CONFIG_HOME"},
    {".local/share/", "XDG_DATA_HOME"},
};

/* The usual place stays hidden too, since it may hold an older secret. */
static const struct moved_store {
    const char *variable, *beneath;
} moved_stores[] = {
    {"AWS_CONFIG_FILE", ""}, {"AWS_SHARED_CREDENTIALS_FILE", ""}, {"AWS_WEB_IDENTITY_TOKEN_FILE", ""},
    {"AZURE_CONFIG_DIR", ""}, {"AZURE_FEDERATED_TOKEN_FILE", ""},
    {"CARGO_HOME", "credentials"}, {"CARGO_HOME", "credentials.toml"},
    {"CLAUDE_CONFIG_DIR", ".claude.json"}, {"CLAUDE_CONFIG_DIR", ".credentials.json"},
    {"CLOUDSDK_CONFIG", ""},
    {"CODEX_HOME", ".credentials.json"}, {"CODEX_HOME", "auth.json"},
    {"COMPOSER_HOME", "auth.json"},
    {"COPILOT_HOME", "config.json"},
    {"DOCKER_CONFIG", "config.json"},
    {"GH_CONFIG_DIR", "hosts.yml"},
    {"GNUPGHOME", ""},
    {"GOOGLE_APPLICATION_CREDENTIALS", ""},
    {"GRADLE_USER_HOME", "gradle.properties"},
    {"HF_HOME", "stored_tokens"}, {"HF_HOME", "token"}, {"HF_TOKEN_PATH", ""},
    {"KUBECONFIG", ""},
    {"NETRC", ""},
    {"NPM_CONFIG_USERCONFIG", ""}, {"npm_config_userconfig", ""},
    {"PASSWORD_STORE_DIR", ""},
    {"PGPASSFILE", ""},
    {"RCLONE_CONFIG", ""},
    {"REGISTRY_AUTH_FILE", ""},
    {"SOPS_AGE_KEY_FILE", ""},
    {"TF_CLI_CONFIG_FILE", ""},
    {"XDG_RUNTIME_DIR", "containers/auth.json"},
};
/* clang-format on */

static const struct origin origin = {.author = BY_AASM, .source = "credential store"};

struct directory {
    const char *path;
    struct resolved_path place;
    int fd;
};

static struct directory open_directory(const char *path) {
    const struct resolved_path place = resolve_path(path);
    return (struct directory){path, place, S_ISDIR(place.mode) ? fd_open_exact(AT_FDCWD, place.path) : -1};
}

/* Most stores are absent, and one lookup of the first component shows that. */
static bool is_absent(const struct directory *directory, const char *store) {
    char first[NAME_MAX + 1];
    struct stat status;
    if (directory->fd < 0) return directory->place.errnum == ENOENT;
    *(char *)mempcpy(first, store, (size_t)(strchrnul(store, '/') - store)) = '\0';
    return fstatat(directory->fd, first, &status, AT_SYMLINK_NOFOLLOW) < 0 && errno == ENOENT;
}

/* An absent store is a rule like any other, since the host or the job could create it during the run. */
static void add_store(rules *out, const struct directory *directory, const char *store) {
    if (!is_absent(directory, store)) {
        resolve_restriction(out, path_join(directory->path, store), origin);
        return;
    }
    struct resolved_path *place = NEW(struct resolved_path);
    *place = (struct resolved_path){path_join(directory->place.path, store), .errnum = ENOENT,
                                    .links = directory->place.links};
    PUSH(out, (struct rule){.text = place->path, .place = place, .origin = origin});
}

/* Adds the stores from `in_home[first]` on that have this prefix, and returns the index after them. */
static size_t add_base_directory(rules *out, const char *path, const char *prefix, size_t first) {
    struct directory directory = open_directory(path);
    for (const char *rest; first < COUNT(in_home) && (rest = text_after(in_home[first], prefix)); first++)
        add_store(out, &directory, rest);
    fd_drop(&directory.fd);
    return first;
}

static void add_home(rules *out, const char *path) {
    struct directory home = open_directory(path);
    const struct base_directory *next = base_directories;
    for (size_t i = 0; i < COUNT(in_home);) {
        if (next < base_directories + COUNT(base_directories) && text_after(in_home[i], next->prefix)) {
            i = add_base_directory(out, path_join(path, next->prefix), next->prefix, i);
            next++;
        } else {
            add_store(out, &home, in_home[i++]);
        }
    }
    fd_drop(&home.fd);
}

/* People also point these variables at /dev/null, or at a directory that is not the tool's alone. */
static void add_moved(rules *out, const struct host_env *host_env, const char *value, const char *beneath) {
    const char *named = host_env_path(host_env, host_env->cwd, value);
    const char *path = named ? path_join(named, beneath) : "/", *real = resolve_path(path).path;
    bool is_shared = host_env_holds_a_home(host_env, real) || text_equal(real, "/tmp") ||
                     (host_env->workdir.path && path_within(host_env->workdir.path, real));
    bool is_special =
        path_within(real, "/proc") || (path_within(real, "/dev") && !text_after(real, "/dev/shm/"));
    if (!is_shared && !is_special) resolve_restriction(out, path, origin);
}

static void add_from_variable(rules *out, const struct host_env *host_env, const char *entry) {
    for (const struct moved_store *store = moved_stores; store < moved_stores + COUNT(moved_stores);
         store++) {
        const char *rest = *entry == *store->variable ? text_after(entry, store->variable) : NULL;
        if (!rest || *rest != '=' || !rest[1]) continue;
        const strings values = text_split(rest + 1, text_equal(store->variable, "KUBECONFIG") ? ':' : '\0');
        EACH (value, &values) add_moved(out, host_env, *value, store->beneath);
    }
}

static rules find_moved(const struct host_env *host_env) {
    rules moved = {0};
    for (size_t i = 0; i < COUNT(base_directories); i++) {
        const struct base_directory *base = &base_directories[i];
        const char *path = host_env_getenv(host_env, base->variable);
        if (!path || *path != '/') continue;
        if (host_env->home && text_equal(path, path_join(host_env->home, base->prefix))) continue;
        for (size_t at = 0; at < COUNT(in_home);)
            at = text_after(in_home[at], base->prefix) ? add_base_directory(&moved, path, base->prefix, at)
                                                       : at + 1;
    }
    for (char *const *entry = host_env->environment; entry && *entry; entry++)
        add_from_variable(&moved, host_env, *entry);
    /* The kubelet sets this in every pod. It rotates the token into a new directory, so all of them count. */
    if (host_env_getenv(host_env, "KUBERNETES_SERVICE_HOST"))
        resolve_restriction(&moved, "/var/run/secrets/kubernetes.io/serviceaccount", origin);
    return moved;
}

static bool is_normalised(const rules *list) {
    for (size_t i = 1; i < list->count; i++)
        if (path_compare(list->items[i - 1].text, list->items[i].text) >= 0) return false;
    return true;
}

rules credential_paths_find(const struct host_env *host_env) {
    const char *workdir = host_env->workdir.path;
    const rules moved = find_moved(host_env);
    /* Growing it would touch twice as many fresh pages. */
    size_t usual = COUNT(in_etc) + COUNT(in_home) + moved.count;
    rules found = {arena_alloc(usual, sizeof(struct rule)), 0, usual};
    struct directory etc = open_directory("/etc");
    for (size_t i = 0; i < COUNT(in_etc); i++) add_store(&found, &etc, in_etc[i]);
    fd_drop(&etc.fd);
    if (host_env->home) add_home(&found, host_env->home);
    EACH (home, &host_env->other_homes) add_home(&found, *home);
    /* CI jobs move their tools' homes into the project, and write their own files there. */
    EACH (rule, &moved)
        if (rule->place->errnum != ENOENT || !workdir || !path_within(rule->text, workdir))
            PUSH(&found, *rule);
    if (!is_normalised(&found)) rules_normalise(&found);
    return found;
}

bool credential_paths_include(const char *home, const char *path) {
    for (size_t i = 0; i < COUNT(in_etc); i++)
        if (path_within(path, path_join("/etc", in_etc[i]))) return true;
    for (size_t i = 0; i < COUNT(in_home); i++)
        if (path_within(path, path_join(home, in_home[i]))) return true;
    return false;
}
