#include "runner/run/lock_files.h"

#include "base/fd.h"
#include "base/format/base64.h"
#include "base/path.h"

#include <ctype.h>

enum { MAX_REGISTRIES = 64, SHA512_BYTES = 64 };

static const char *lower_case(const char *text) {
    char *lower = text_format("%s", text);
    for (char *at = lower; *at; at++) *at = (char)tolower((unsigned char)*at);
    return lower;
}

static const char *index_entry(const char *crate) {
    const char *name = lower_case(crate);
    size_t length = strlen(name);
    return length > 3    ? text_format("%.2s/%.2s/%s", name, name + 2, name)
           : length == 3 ? text_format("3/%c/%s", *name, name)
                         : text_format("%zu/%s", length, name);
}

/* A registry's directory is named by a hash, which differs between versions of Cargo. So each is tried. */
static void add_crates(const char *text, const char *cache, strings *out) {
    const strings lines = text_split(text, '\n');
    strings registries = {0};
    const char *name = NULL;
    if (!directory_names(path_join(cache, "registry/cache"), MAX_REGISTRIES, &registries)) return;
    EACH (registry, &registries) PUSH(out, text_format("registry/index/%s/config.json", *registry));
    EACH (line, &lines) {
        const char *named = text_after(*line, "name = \""), *version = text_after(*line, "version = \"");
        if (named) name = text_slice(named, strcspn(named, "\""));
        EACH (registry, &registries) {
            if (!name || !version) break;
            PUSH(out, text_format("registry/index/%s/.cache/%s", *registry, index_entry(name)));
            PUSH(out, text_format("registry/cache/%s/%s-%.*s.crate", *registry, name,
                                  (int)strcspn(version, "\""), version));
        }
    }
}

/* Go writes a capital as `!` and its small letter. */
static const char *go_escaped(const char *text) {
    struct buffer out = {0};
    for (; *text; text++)
        buffer_printf(&out, "%s%c", isupper((unsigned char)*text) ? "!" : "", tolower((unsigned char)*text));
    return buffer_text(&out);
}

static void add_modules(const char *text, strings *out) {
    const strings lines = text_split(text, '\n');
    EACH (line, &lines) {
        const strings words = text_split(*line, ' ');
        if (words.count < 2) continue;
        const char *version = text_slice(words.items[1], strcspn(words.items[1], "/"));
        const char *stem = go_escaped(text_format("cache/download/%s/@v/%s", words.items[0], version));
        bool is_whole = text_equal(version, words.items[1]);
        PUSH(out, text_format("%s.%s", stem, is_whole ? "zip" : "mod"));
        if (is_whole) PUSH(out, text_format("%s.info", stem));
    }
}

/* npm keeps a package under the hash that the lock file gives for it. */
static void add_tarballs(const char *text, strings *out) {
    static const char mark[] = "sha512-";
    for (const char *at = text; (at = strstr(at, mark));) {
        at += strlen(mark);
        unsigned char hash[BASE64_SIZE(SHA512_BYTES)];
        struct buffer hex = {0};
        size_t length = strcspn(at, "\" "), size = 0;
        if (length > sizeof hash || !base64_decode(at, length, hash, &size) || size != SHA512_BYTES) continue;
        for (size_t i = 0; i < size; i++) buffer_printf(&hex, "%02x%s", hash[i], i < 2 ? "/" : "");
        PUSH(out, text_format("_cacache/content-v2/sha512/%s", hex.data));
    }
}

strings lock_file_packages(enum lock_file kind, const char *text, const char *cache) {
    strings paths = {0};
    switch (kind) {
    case LOCK_CARGO: add_crates(text, cache, &paths); break;
    case LOCK_GO: add_modules(text, &paths); break;
    case LOCK_NPM: add_tarballs(text, &paths); break;
    }
    return paths;
}
