#include "policy/setup/git_values.h"

#include "base/fd.h"

enum { MAX_PUBLIC_KEY_BYTES = 16384 };

static void add(toml_entries *kept, const char *key, const char *raw) {
    struct toml_entry value = {.raw = raw};
    PUSH(&value.path, key);
    PUSH(kept, value);
}

/* Git passes over a filter that cannot be run, and commits the file as it is. A required filter needs both
 * commands. */
static void require_filters(const git_entries *settings, toml_entries *kept) {
    static const char *const directions[] = {"clean", "smudge"};
    strings names = {0};
    EACH (entry, settings) {
        const char *name = text_after(entry->key, "filter."), *end = name ? strrchr(name, '.') : NULL;
        if (end && !text_equal(end, ".required")) PUSH(&names, text_slice(name, (size_t)(end - name)));
    }
    strings_sort_unique(&names);
    EACH (name, &names) {
        add(kept, text_format("filter.%s.required", *name), "true");
        for (size_t i = 0; i < COUNT(directions); i++) {
            const char *key = text_format("filter.%s.%s", *name, directions[i]);
            if (!git_config_get(settings, key) &&
                !git_config_get(settings, text_format("filter.%s.process", *name)))
                add(kept, key, "cat");
        }
    }
}

/* The key's file lies in ~/.ssh, which is hidden. With the public key alone, ssh-keygen asks the agent. */
static void inline_public_key(const struct search *search, toml_entries *kept) {
    const git_entries *settings = &search->request->git->user_settings;
    const char *format = git_config_get(settings, "gpg.format"),
               *key = git_config_get(settings, "user.signingkey");
    if (!format || !text_equal(format, "ssh") || !key || (*key != '/' && !text_after(key, "~/"))) return;
    const char *path =
        host_env_path(search->host_env, "/", text_ends_with(key, ".pub") ? key : text_format("%s.pub", key));
    const char *text = path ? file_text(path, MAX_PUBLIC_KEY_BYTES) : NULL;
    if (text && (text_after(text, "ssh-") || text_after(text, "ecdsa-") || text_after(text, "sk-")))
        add(kept, "user.signingkey", text_format("key::%.*s", (int)strcspn(text, "\r\n"), text));
}

/* Git reads this file by default, but inside it may look for it elsewhere. */
static void name_attributes(struct search *search, toml_entries *kept) {
    const strings own = search_paths(search, "${XDG_CONFIG_HOME}/git/attributes");
    if (!own.count || git_config_get(&search->request->git->user_settings, "core.attributesfile")) return;
    search_grant(search, own.items[0]);
    add(kept, "core.attributesfile", own.items[0]);
}

void git_values_complete(struct search *search, toml_entries *kept) {
    require_filters(&search->request->git->user_settings, kept);
    inline_public_key(search, kept);
    name_attributes(search, kept);
}
