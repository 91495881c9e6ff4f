#include "base/format/git_secrets.h"

#include "base/format/git_config.h"
#include "base/format/url.h"

/* A user name alone is often a token, but more often only a name. */
static const char *without_logins(const char *text) {
    struct buffer out = {0};
    if (!strchr(text, '@')) return text;
    for (const char *mark = NULL; (mark = strstr(text, "://"));) {
        const char *authority = mark + strlen("://"),
                   *at = memrchr(authority, '@', strcspn(authority, "/ \t\n"));
        const char *login = at ? text_slice(authority, (size_t)(at - authority)) : "";
        buffer_add(&out, text, (size_t)(authority - text));
        text = at && (strchr(login, ':') || text_may_hold_token(login)) ? at + 1 : authority;
    }
    buffer_printf(&out, "%s", text);
    return out.data;
}

static bool is_wholly_secret(const struct git_entry *entry) {
    static const char *const names[] = {"extraheader", "smtppass", NULL};
    static const char *const booleans[] = {"true", "false", "yes", "no", "on", "off", "1", "0", NULL};
    const char *name = strrchr(entry->key, '.') + 1;
    if (words_find(booleans, entry->value) >= 0 || text_after(entry->key, "trailer.")) return false;
    if (words_find(names, name) >= 0 || is_name_of_secret(name)) return true;
    bool is_command =
        text_equal(name, "helper") || (text_after(entry->key, "alias.") && *entry->value == '!');
    return is_command && text_may_hold_token(entry->value);
}

static const char *shown_value(const struct git_entry *entry) {
    const char *at = strrchr(entry->value, '@');
    if (is_wholly_secret(entry)) return "";
    /* Git takes a proxy without its scheme. */
    if (at && text_ends_with(entry->key, ".proxy") && !strstr(entry->value, "://")) return at + 1;
    return without_logins(entry->value);
}

/* Its `text` is the same pointer if there is nothing to hide. */
static struct git_piece shown(const struct git_piece *piece) {
    const struct git_entry *entry = &piece->entry;
    struct git_piece result = {piece->kind, piece->text, {without_logins(entry->key), entry->value}};
    if (piece->kind != GIT_PIECE_SETTING) {
        const char *text = without_logins(piece->text);
        if (!text_equal(text, piece->text)) result.text = text;
        return result;
    }
    result.entry.value = shown_value(entry);
    if (!text_equal(result.entry.value, entry->value))
        result.text = text_format("%.*s= %s", (int)strcspn(piece->text, "="), piece->text,
                                  git_config_quote(result.entry.value));
    return result;
}

bool git_secrets_present(const char *config) {
    const git_pieces pieces = git_config_pieces(config);
    EACH (piece, &pieces)
        if (shown(piece).text != piece->text) return true;
    return false;
}

const char *git_secrets_hide(const char *config) {
    const git_pieces pieces = git_config_pieces(config);
    struct buffer out = {0};
    EACH (piece, &pieces) buffer_printf(&out, "%s", shown(piece).text);
    return buffer_text(&out);
}

static bool is_same(const struct git_piece *a, const struct git_piece *b) {
    if (a->kind != b->kind) return false;
    if (a->kind != GIT_PIECE_SETTING) return text_equal(a->text, b->text);
    return text_equal(a->entry.key, b->entry.key) && text_equal(a->entry.value, b->entry.value);
}

/* As after `git remote rename`. */
static bool is_same_url(const struct git_piece *a, const struct git_piece *b) {
    return a->kind == GIT_PIECE_SETTING && b->kind == GIT_PIECE_SETTING && strstr(a->entry.value, "://") &&
           text_equal(a->entry.value, b->entry.value) &&
           text_equal(strrchr(a->entry.key, '.'), strrchr(b->entry.key, '.'));
}

/* A key can repeat, so the Nth of a kind in `before` is the Nth in `after`. NULL if it is gone. */
static struct git_piece *counterpart(const git_pieces *before, const struct git_piece *piece,
                                     const git_pieces *after,
                                     bool (*matches)(const struct git_piece *, const struct git_piece *)) {
    size_t earlier = 0;
    for (const struct git_piece *other = before->items; other < piece; other++)
        earlier += matches(other, piece);
    EACH (other, after)
        if (matches(other, piece) && !earlier--) return other;
    return NULL;
}

static git_pieces shown_pieces(const git_pieces *real) {
    git_pieces pieces = {arena_alloc(real->count + 1, sizeof *real->items), real->count, real->count};
    for (size_t i = 0; i < real->count; i++) pieces.items[i] = shown(&real->items[i]);
    return pieces;
}

const char *git_secrets_restore(const char *original, const char *edited) {
    const git_pieces real = git_config_pieces(original), before = shown_pieces(&real),
                     after = git_config_pieces(edited);
    const char **restored = arena_alloc(after.count + 1, sizeof *restored);
    struct buffer out = {0};
    for (size_t i = 0; i < real.count; i++) {
        if (before.items[i].text == real.items[i].text) continue;
        const struct git_piece *found = counterpart(&before, &before.items[i], &after, is_same);
        if (!found) found = counterpart(&before, &before.items[i], &after, is_same_url);
        if (found) restored[found - after.items] = real.items[i].text;
    }
    for (size_t i = 0; i < after.count; i++) {
        buffer_printf(&out, "%s", restored[i] ? restored[i] : after.items[i].text);
        edited += strlen(after.items[i].text);
    }
    /* What is not well-formed stays, for the caller to refuse. */
    buffer_printf(&out, "%s", edited);
    return out.data;
}
