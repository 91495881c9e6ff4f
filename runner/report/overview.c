#include "runner/report/overview.h"

#include "runner/receipts/redact.h"

#include <sys/param.h>

/* A grant that went unseen would mislead more than a restriction, so lists of grants are cut later. */
enum { MOST_ITEMS = 12, GRANT_WEIGHT = 3, ITEMS_PER_SENTENCE = 3 };

#define BASELINE_OPENING "the baseline adds "

struct page {
    struct screen screen;
    const struct overview *overview;
    size_t items;
    const char *label; /* of the next row, which is the first under it */
};

static void say(struct page *page, enum style style, const char *text) {
    screen_add_row(&page->screen, STYLE_BOLD, page->label, OVERVIEW_COLUMN, style, text);
    page->label = "";
}

static void say_first(struct page *page, enum style style, const char *opening, strings list, size_t most,
                      const char *closing) {
    size_t whole = list.count;
    if (whole > most + 1) list.count = most;
    if (whole)
        say(page, style,
            text_format("%s%s%s%s", opening, strings_join(&list, ", "),
                        whole > list.count ? text_format(" and %zu more", whole - list.count) : "", closing));
}

static void say_list(struct page *page, enum style style, const char *opening, strings list, size_t weight,
                     const char *closing) {
    say_first(page, style, opening, list, page->items * weight, closing);
}

static bool is_tight(const struct page *page) { return page->items < ITEMS_PER_SENTENCE; }

static void say_sentences(struct page *page, const char *label, const strings *list) {
    size_t most = page->items / ITEMS_PER_SENTENCE;
    page->label = label;
    for (size_t i = 0; i < list->count && i < most; i++) say(page, STYLE_PLAIN, list->items[i]);
    if (list->count > most) say(page, STYLE_DIM, text_format("%zu more", list->count - most));
}

static void say_notes(struct page *page) {
    const strings *ignored = &page->overview->ignored;
    strings limitations = {0}, counts = {0};
    EACH (note, &page->overview->limitations)
        if (!text_after(note->text, BASELINE_OPENING)) PUSH(&limitations, note->text);
    if (!is_tight(page)) {
        say_sentences(page, "No effect", ignored);
        say_sentences(page, "Limitations", &limitations);
        return;
    }
    if (ignored->count)
        PUSH(&counts,
             text_format("%zu rule%s with no effect", ignored->count, ignored->count == 1 ? "" : "s"));
    if (limitations.count)
        PUSH(&counts, text_format("%zu limitation%s", limitations.count, limitations.count == 1 ? "" : "s"));
    page->label = "Not shown";
    if (counts.count) say(page, STYLE_DIM, strings_join(&counts, ", "));
}

static const char *beneath(const char *path, const char *top) {
    return top && top[1] && path_within(path, top) ? path + strlen(top) : NULL;
}

const char *overview_from_home(const struct overview *overview, const char *path) {
    const char *rest = beneath(path, overview->home);
    return rest ? text_format("~%s", rest) : path;
}

static const char *shortened(const struct overview *overview, const char *text) {
    const char *rest = beneath(text, overview->project);
    if (text_equal(text, "${GIT_CONTROL}")) return "git's hooks and config";
    if (rest) return *rest ? text_format(".%s", rest) : "the project";
    return overview_from_home(overview, text);
}

/* The name that a pattern matches throughout the project, or throughout the only writable grant. */
static const char *name_matched_throughout(const struct overview *overview, const char *pattern) {
    const strings *writable = &overview->controls[CONTROL_WRITE_SCOPE].selectors;
    const char *top = overview->project      ? overview->project
                      : writable->count == 1 ? text_after(writable->items[0], "permit-only:")
                                             : NULL,
               *rest = beneath(pattern, top);
    return rest ? text_after(rest, "/**/") : NULL;
}

/* NAME allows every port, so NAME:PORT adds nothing to it. */
static bool is_allowed_on_every_port(const struct overview *overview, const char *selector) {
    const char *port = strrchr(selector, ':');
    return port && port[1] && !port[1 + strspn(port + 1, "0123456789")] &&
           strings_contain(&overview->controls[CONTROL_HOSTS].selectors,
                           text_slice(selector, (size_t)(port - selector)));
}

/* What concerns the project comes first, and what aasm derived comes last. */
static strings values_of(const struct overview *overview, enum control control) {
    strings near = {0}, far = {0}, derived = {0};
    EACH (selector, &overview->controls[control].selectors) {
        const char *colon = strchr(*selector, ':'), *value = colon ? colon + 1 : *selector;
        bool is_near = control == CONTROL_WRITE_PROTECT ? *value == '$' : !!beneath(value, overview->project);
        if (control == CONTROL_HOSTS && is_allowed_on_every_port(overview, *selector)) continue;
        if (control == CONTROL_HOSTS && text_equal(value, "*")) value = "any public server";
        strings *list = is_near ? &near : strings_contain(&overview->derived, value) ? &derived : &far;
        const char *name = name_matched_throughout(overview, value);
        PUSH(list, name ? name : shortened(overview, value));
    }
    EACH (value, &far) PUSH(&near, *value);
    EACH (value, &derived) PUSH(&near, *value);
    return near;
}

static bool has(const struct page *page, enum control control) {
    return page->overview->controls[control].state != OVERVIEW_UNASKED;
}

static void say_control(struct page *page, enum control control, const char *opening, size_t weight,
                        const char *closing) {
    const strings values = values_of(page->overview, control);
    if (page->overview->controls[control].state == OVERVIEW_FALLS_SHORT)
        say(page, STYLE_YELLOW, text_format("%s is not fully enforced", control_info[control].name));
    else
        say_list(page, STYLE_PLAIN, opening, values, weight, closing);
}

static void say_scope(struct page *page, enum control scope) {
    const struct overview *overview = page->overview;
    if (scope != CONTROL_READ_SCOPE || overview->controls[scope].state != OVERVIEW_HOLDS) {
        say_control(page, scope, "", GRANT_WEIGHT, "");
        return;
    }
    const strings paths = values_of(overview, scope);
    const size_t stated = paths.count - MIN(paths.count, overview->derived.count);
    say_first(page, STYLE_PLAIN, "", paths, MAX(page->items, MIN(stated, page->items * GRANT_WEIGHT)), "");
}

static void say_files(struct page *page, const char *label, enum control scope, enum control denials) {
    page->label = label;
    say_scope(page, scope);
    EACH (note, &page->overview->limitations) {
        const char *added = text_after(note->text, BASELINE_OPENING);
        if (!added || note->domain != control_info[scope].domain) continue;
        if (scope == CONTROL_READ_SCOPE && is_tight(page)) added = "the system files that every job gets";
        say(page, STYLE_PLAIN,
            text_format("%s%.*s", *page->label ? "" : "also ", (int)strcspn(added, ";"), added));
    }
    if (*page->label) say(page, STYLE_PLAIN, "nothing is granted");
    say_control(page, denials, "but not ", 1, "");
}

static void say_changes(struct page *page) {
    const strings *staged = &page->overview->controls[CONTROL_TRANSACTION].selectors;
    if (has(page, CONTROL_NO_DELETION)) say_control(page, CONTROL_NO_DELETION, "but not ", 1, "");
    if (staged->count)
        say(page, STYLE_PLAIN,
            text_after(staged->items[0], "review") ? "changes to the project are held for aasm apply"
                                                   : "changes reach the project only if the program exits 0");
    else if (page->overview->controls[CONTROL_UNDO].state == OVERVIEW_HOLDS)
        say(page, STYLE_PLAIN, "aasm undo can take back changes to the project");
    page->label = "Protected";
    say_control(page, CONTROL_WRITE_PROTECT, "", 1, "");
    strings lifted = {0};
    EACH (path, &page->overview->unprotected) PUSH(&lifted, shortened(page->overview, *path));
    page->label = "Unprotected";
    say_list(page, STYLE_YELLOW, "", lifted, GRANT_WEIGHT, "");
}

static void say_network(struct page *page) {
    page->label = "Reach";
    if (page->overview->controls[CONTROL_NO_NETWORK].state == OVERVIEW_HOLDS)
        say(page, STYLE_PLAIN,
            page->overview->allowed_later.count ? "no server at the start"
            : has(page, CONTROL_HOST_PORTS)     ? "no other machine"
                                                : "no network");
    else if (!has(page, CONTROL_NO_NETWORK) && !has(page, CONTROL_HOSTS) && !has(page, CONTROL_OTHER_PROXY))
        say(page, STYLE_YELLOW, "the host's whole network");
    say_control(page, CONTROL_NO_NETWORK, "", 1, "");
    say_control(page, CONTROL_HOSTS, "", GRANT_WEIGHT, "");
    if (page->overview->asks) say(page, STYLE_PLAIN, "any server that you allow when aasm asks");
    if (*page->label && has(page, CONTROL_HOSTS)) say(page, STYLE_PLAIN, "no server at the start");
    say_list(page, STYLE_YELLOW, "allowed during the run: ", page->overview->allowed_later, GRANT_WEIGHT, "");
    say_control(page, CONTROL_OTHER_PROXY, "what the proxy at ", 1, " allows");
    say_control(page, CONTROL_HOSTS_DENY, "but not ", 1, "");
    say_control(page, CONTROL_REQUEST_RULES, "where a server has rules, only: ", 1, "");
    say_control(page, CONTROL_HOST_PORTS, "these ports of the host: ", GRANT_WEIGHT, "");
    say_control(page, CONTROL_IPC, "these sockets: ", GRANT_WEIGHT, "");
    page->label = "Publishes";
    say_control(page, CONTROL_PUBLISH, "", GRANT_WEIGHT, "");
}

/* A selector is NAME@SERVER, and those of one name follow each other. */
static strings brokered_secrets(const struct overview *overview) {
    const strings bindings = values_of(overview, CONTROL_BROKERED);
    strings list = {0};
    const char *last = "";
    EACH (binding, &bindings) {
        const char *at = strchrnul(*binding, '@'), *name = text_slice(*binding, (size_t)(at - *binding));
        if (list.count && *at && text_equal(name, last))
            list.items[list.count - 1] = text_format("%s and %s", list.items[list.count - 1], at + 1);
        else
            PUSH(&list,
                 *at ? text_format("%s for %s", text_equal(name, "login") ? "your login" : name, at + 1)
                     : name);
        last = name;
    }
    return list;
}

static void say_authority(struct page *page) {
    strings secret = {0}, plain = {0}, stores = {0};
    EACH (path, &page->overview->stores) PUSH(&stores, shortened(page->overview, *path));
    EACH (name, &page->overview->variables) {
        /* That one holds the name of a setting. */
        bool is_secret = redactor_names_a_secret(*name) && !text_after(*name, "GIT_CONFIG_KEY_");
        strings *list = is_secret ? &secret : &plain;
        PUSH(list, *name);
    }
    page->label = "Secrets";
    if (page->overview->controls[CONTROL_BROKERED].state == OVERVIEW_FALLS_SHORT)
        say_control(page, CONTROL_BROKERED, "", 1, "");
    else
        say_list(page, STYLE_PLAIN, "", brokered_secrets(page->overview), GRANT_WEIGHT,
                 " (the job sees only a placeholder)");
    say_list(page, STYLE_YELLOW, "", secret, GRANT_WEIGHT, " (the job sees the value)");
    say_list(page, STYLE_YELLOW, "", stores, GRANT_WEIGHT, " (the job can read what is there)");
    if (*page->label) say(page, STYLE_PLAIN, "no brokered secret");
    page->label = "Variables";
    say_list(page, STYLE_PLAIN, "", plain, 1, "");
    page->label = "Descriptors";
    say_list(page, STYLE_PLAIN, "", page->overview->descriptors, GRANT_WEIGHT, "");
}

static void say_ceilings(struct page *page) {
    strings ceilings = {0};
    for (enum control control = 0; control < CONTROL_COUNT; control++)
        if ((control_info[control].domain == DOMAIN_RESOURCE || control == CONTROL_EGRESS_CEILING) &&
            page->overview->controls[control].state == OVERVIEW_HOLDS)
            EACH (selector, &page->overview->controls[control].selectors) PUSH(&ceilings, *selector);
    if (page->overview->controls[CONTROL_NO_PROCESSES].state == OVERVIEW_HOLDS)
        PUSH(&ceilings, "no new processes");
    page->label = "Ceilings";
    say_list(page, STYLE_PLAIN, "", ceilings, 1, "");
}

static void say_all(struct page *page) {
    const struct overview *overview = page->overview;
    say_files(page, "Read", CONTROL_READ_SCOPE, CONTROL_READ_DENY);
    say_files(page, "Write", CONTROL_WRITE_SCOPE, CONTROL_WRITE_DENY);
    say_changes(page);
    say_network(page);
    say_authority(page);
    say_ceilings(page);
    page->label = "Changed";
    say_list(page, STYLE_YELLOW, "", overview->changes, GRANT_WEIGHT, "");
    page->label = "Falls short";
    EACH (text, &overview->shortfalls) say(page, STYLE_YELLOW, *text);
    if (*page->label) say(page, STYLE_GREEN, "nothing");
    say_notes(page);
}

void overview_add(struct screen *screen, const struct overview *overview, size_t reserved) {
    struct page page = {0};
    for (size_t items = MOST_ITEMS; items && (!page.items || page.screen.rows + reserved > screen->room);
         items--) {
        page = (struct page){*screen, overview, items, ""};
        page.screen.text = (struct buffer){0};
        say_all(&page);
    }
    buffer_add(&screen->text, page.screen.text.data, page.screen.text.length);
    screen->rows = page.screen.rows;
}
