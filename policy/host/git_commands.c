#include "policy/host/git_commands.h"

#include <ctype.h>
#include <fnmatch.h>

enum { MAX_QUOTING_DEPTH = 3 };

/* From git-config(1), gitattributes(5), git-interpret-trailers(1), git-archive(1) and git-lfs-config(5). */
static const char *const command_keys[] = {
    "browser.*.cmd",
    "core.alternaterefscommand",
    "core.editor",
    "core.fsmonitor",
    "core.gitproxy",
    "core.pager",
    "core.sshcommand",
    "credential*.helper",
    "diff.*.command",
    "diff.*.textconv",
    "diff.external",
    "difftool.*.cmd",
    "filter.*.clean",
    "filter.*.process",
    "filter.*.smudge",
    "gc.recentobjectshook",
    "gpg.ssh.defaultkeycommand",
    "guitool.*.cmd",
    "hook.*.command",
    "imap.tunnel",
    "instaweb.httpd",
    "interactive.difffilter",
    "lfs.customtransfer.*.path",
    "lfs.extension.*.clean",
    "lfs.extension.*.smudge",
    "man.*.cmd",
    "merge.*.driver",
    "mergetool.*.cmd",
    "pager.*",
    "remote.*.receivepack",
    "remote.*.uploadpack",
    "sendemail*.*cmd",
    "sequence.editor",
    "tar.*.command",
    "trailer.*.cmd",
    "trailer.*.command",
    "uploadpack.packobjectshook",
};

/* These are run with no shell. */
static const char *const program_keys[] = {"browser.*.path",       "core.askpass", "difftool.*.path",
                                           "gpg*.program",         "man.*.path",   "mergetool.*.path",
                                           "sendemail*.smtpserver"};

/* These hold a command only after a `!`. */
static const char *const escaped_keys[] = {"alias.*", "submodule.*.update"};

/* Each runs the file that its first argument names. */
static const char *const interpreters[] = {".",   "ash", "awk",    "bash", "bun", "dash", "deno",   "fish",
                                           "ksh", "lua", "node",   "perl", "php", "pwsh", "python", "ruby",
                                           "sed", "sh",  "source", "tsx",  "zsh", NULL};

/* A command follows each of these. */
static const char *const prefixes[] = {"!",    "{",     "command", "do",    "elif",  "else",
                                       "env",  "exec",  "if",      "nice",  "nohup", "then",
                                       "time", "until", "while",   "xargs", NULL};

static bool has_key_among(const struct git_entry *entry, const char *const *keys, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (fnmatch(keys[i], entry->key, 0) == 0) return true;
    return false;
}

/* One word of the shell's, without its quotes. A command substitution stays inside it. */
static const char *take_word(const char **at) {
    struct buffer word = {0};
    char quote = 0;
    for (int depth = 0; **at && (quote || depth || !strchr(" \t\n;&|()<>", **at)); ++*at) {
        if (**at == '\\' && quote != '\'' && (*at)[1]) {
            buffer_add(&word, ++*at, 1);
        } else if (quote ? **at == quote : strchr("'\"`", **at) != NULL) {
            quote = (char)(quote ? 0 : **at);
            if (**at == '`') buffer_add(&word, ")", 1);
        } else {
            depth += text_after(*at, "$(") ? 1 : depth && **at == ')' ? -1 : 0;
            buffer_add(&word, *at, 1);
        }
    }
    return buffer_text(&word);
}

/* A directory that the shell computes, as from `git rev-parse --show-toplevel`, is taken for the current one.
 */
static const char *path_of_word(const char *word) {
    const char *in_home = text_after(word, "$HOME/") ? word + 6 : text_after(word, "${HOME}/");
    if (in_home) return text_format("~/%s", in_home);
    for (const char *at = word + strlen(word); at > word; at--) {
        if (!strchr("$)}", at[-1])) continue;
        const char *slash = strchr(at, '/');
        return slash && slash[1] ? text_format(".%s", slash) : NULL;
    }
    return strchr(word, '%') ? NULL : word;
}

static bool is_interpreter(const char *word) {
    const char *slash = strrchr(word, '/'), *name = slash ? slash + 1 : word;
    size_t length = strlen(name);
    while (length > 1 && (isdigit((unsigned char)name[length - 1]) || name[length - 1] == '.')) length--;
    return words_find(interpreters, text_slice(name, length)) >= 0;
}

static bool is_assignment(const char *word) { return word[strcspn(word, "=/")] == '='; }

enum position { AT_COMMAND, AT_SCRIPT, AT_ARGUMENT };

static void find_scripts(const char *command, unsigned depth, strings *out);

static enum position read_word(const char *word, enum position position, unsigned depth, strings *out) {
    const char *path = path_of_word(word);
    bool is_inline_code = strpbrk(word, " \t;|");
    if (is_inline_code && position == AT_SCRIPT && depth < MAX_QUOTING_DEPTH)
        find_scripts(word, depth + 1, out);
    if (*word == '-' || (position == AT_COMMAND && (is_assignment(word) || words_find(prefixes, word) >= 0)))
        return position;
    bool has_directory = path && strchr(path, '/');
    bool is_run =
        position == AT_COMMAND ? has_directory : position == AT_SCRIPT && (has_directory || !is_inline_code);
    if (path && is_run) PUSH(out, path);
    return position == AT_COMMAND && is_interpreter(word) ? AT_SCRIPT : AT_ARGUMENT;
}

static void find_scripts(const char *command, unsigned depth, strings *out) {
    enum position position = AT_COMMAND;
    while (*command) {
        const char *word = take_word(&command);
        if (*word) position = read_word(word, position, depth, out);
        if (*command && strchr("\n;&|()", *command)) position = AT_COMMAND;
        if (*command) command++;
    }
}

strings git_command_scripts(const struct git_entry *entry) {
    strings scripts = {0};
    const char *escaped = text_after(entry->value, "!");
    if (has_key_among(entry, program_keys, COUNT(program_keys))) {
        if (strchr(entry->value, '/')) PUSH(&scripts, entry->value);
    } else if (has_key_among(entry, command_keys, COUNT(command_keys))) {
        find_scripts(escaped ? escaped : entry->value, 0, &scripts);
    } else if (escaped && has_key_among(entry, escaped_keys, COUNT(escaped_keys))) {
        find_scripts(escaped, 0, &scripts);
    }
    return scripts;
}
