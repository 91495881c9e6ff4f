#include "base/pattern.h"

#include "base/path.h"

struct component {
    const char *start;
    size_t length;
};

static struct component take_component(const char **at) {
    const char *start = *at + strspn(*at, "/");
    *at = strchrnul(start, '/');
    return (struct component){start, (size_t)(*at - start)};
}

static bool is_named(struct component component, const char *name) {
    return component.length == strlen(name) && memcmp(component.start, name, component.length) == 0;
}

/* After a mismatch, only the last `*` has to take one more byte. */
static bool component_matches(struct component glob, struct component name) {
    size_t in_glob = 0, in_name = 0, after_star = 0, taken = 0;
    while (in_name < name.length) {
        if (in_glob < glob.length && glob.start[in_glob] == '*') {
            after_star = ++in_glob;
            taken = in_name;
        } else if (in_glob < glob.length && glob.start[in_glob] == name.start[in_name]) {
            in_glob++, in_name++;
        } else if (after_star) {
            in_glob = after_star;
            in_name = ++taken;
        } else {
            return false;
        }
    }
    while (in_glob < glob.length && glob.start[in_glob] == '*') in_glob++;
    return in_glob == glob.length;
}

/* A nondeterministic automaton. Bit N of a set of states: N components of the glob have matched. */
struct automaton {
    struct component parts[MAX_PATTERN_COMPONENTS];
    size_t count;
    uint64_t double_stars;
};

static void compile(const char *glob, struct automaton *out) {
    for (out->count = out->double_stars = 0; *glob && out->count < MAX_PATTERN_COMPONENTS; out->count++) {
        out->parts[out->count] = take_component(&glob);
        if (is_named(out->parts[out->count], "**")) out->double_stars |= 1ULL << out->count;
    }
}

/* `**` can match no component at all. */
static uint64_t past_double_stars(const struct automaton *automaton, uint64_t states) {
    for (size_t i = 0; i < automaton->count; i++)
        states |= (states & automaton->double_stars & 1ULL << i) << 1;
    return states;
}

static uint64_t advance_by_name(const struct automaton *automaton, uint64_t states, struct component name) {
    uint64_t next = 0;
    for (size_t i = 0; i < automaton->count; i++)
        if ((states & ~automaton->double_stars) >> i & 1 && component_matches(automaton->parts[i], name))
            next |= 2ULL << i;
    return next;
}

struct pattern_match pattern_match(const struct pattern *pattern, const char *path) {
    struct pattern_match match = {0};
    struct automaton automaton;
    if (!path_within(path, pattern->base)) {
        match.leads_to = match.may_hold = path_within(pattern->base, path);
        return match;
    }
    compile(pattern->glob, &automaton);
    for (const char *at = pattern->base; take_component(&at).length; match.depth++) take_component(&path);
    match.leads_to = true;
    for (uint64_t states = past_double_stars(&automaton, 1); states; match.depth++) {
        if (states >> automaton.count) return (struct pattern_match){true, match.depth, .may_hold = true};
        const struct component name = take_component(&path);
        if (!name.length) return (struct pattern_match){.leads_to = match.leads_to, .may_hold = true};
        uint64_t named = advance_by_name(&automaton, states, name);
        bool is_package_root = is_named(name, "node_modules") || is_named(name, "site-packages");
        uint64_t stayed = pattern->skips_packages && is_package_root ? 0 : states & automaton.double_stars;
        match.leads_to = named;
        states = past_double_stars(&automaton, named | stayed);
    }
    return (struct pattern_match){0};
}

bool patterns_cover(const pattern_list *list, const char *path) {
    EACH (pattern, list)
        if (pattern_match(pattern, path).covers) return true;
    return false;
}

struct pattern pattern_split(const char *path) {
    const char *glob = strchr(path, '*');
    if (!glob) return (struct pattern){path, "", false};
    while (glob[-1] != '/') glob--;
    return (struct pattern){path_clean(text_slice(path, (size_t)(glob - path))), glob, false};
}

const char *pattern_problem(const char *text) {
    const strings parts = text_split(pattern_split(path_join("/", text)).glob, '/');
    if (parts.count > MAX_PATTERN_COMPONENTS)
        return text_format("a pattern has at most %d components from its first *", MAX_PATTERN_COMPONENTS);
    EACH (part, &parts) {
        if (text_equal(*part, "..")) return "a pattern cannot hold \"..\" after a *; write where it leads";
        if (strstr(*part, "**") && !text_equal(*part, "**"))
            return "** has to be a whole component; write **/*.pem for such files at any depth";
        if (strpbrk(*part, "?[{"))
            return "only * and ** are wildcards; write one pattern for each alternative";
    }
    return NULL;
}
