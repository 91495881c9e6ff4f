/* aasm doctor: what this host can enforce, found by trying it. */
#include "backends/backend.h"
#include "base/format/json_write.h"
#include "base/screen.h"
#include "runner/cli/commands/commands.h"
#include "runner/cli/commands/help.h"
#include "runner/cli/jq.h"
#include "runner/cli/options.h"
#include "runner/log.h"

#include <sys/utsname.h>

static const char usage[] =
    "Tries each backend, and says what this host can enforce. It exits 1 if no backend works.\n"
    "\n"
    "Usage: aasm doctor [OPTIONS]\n";

enum { COLUMN = 14 };

struct coverage {
    const char *level;
    strings missing, reasons, limitations;
};

static struct coverage coverage_of(const struct capabilities *capabilities, enum domain domain) {
    struct coverage coverage = {0};
    bool any = false, partial = false;
    for (enum control control = 0; control < CONTROL_COUNT; control++) {
        const struct capability *capability = &capabilities->controls[control];
        if (control_info[control].domain != domain) continue;
        bool offered = capability->reported && capability->support != SUPPORT_NONE;
        if (!offered) PUSH(&coverage.missing, control_info[control].name);
        if (!offered && capability->reason && !strings_contain(&coverage.reasons, capability->reason))
            PUSH(&coverage.reasons, capability->reason);
        any |= offered;
        partial |= !offered || capability->support == SUPPORT_PARTIAL;
    }
    EACH (note, &capabilities->limitations)
        if (note->domain == domain) PUSH(&coverage.limitations, note->text);
    coverage.level = support_tokens[!any ? SUPPORT_NONE : partial ? SUPPORT_PARTIAL : SUPPORT_FULL];
    return coverage;
}

static const char *withheld_for(const struct capabilities *capabilities, enum domain domain,
                                const char *reason) {
    strings names = {0};
    for (enum control control = 0; control < CONTROL_COUNT; control++) {
        const char *why = capabilities->controls[control].reason;
        if (control_info[control].domain == domain && why && text_equal(why, reason))
            PUSH(&names, control_info[control].name);
    }
    return strings_join(&names, ", ");
}

static const char *state_of(const struct capabilities *capabilities) {
    return capabilities->unavailable             ? "unavailable"
           : capabilities->provenance.conformant ? "available"
                                                 : "experimental";
}

typedef VEC(struct capabilities *) findings; /* in the order of `backends` */

static void add_row(struct buffer *out, const char *label, const strings *cells) {
    buffer_printf(out, "%-24s", label);
    EACH (cell, cells) buffer_printf(out, "%-*s", cell + 1 < cells->items + cells->count ? COLUMN : 0, *cell);
    buffer_printf(out, "\n");
}

static void add_table(struct buffer *out, const findings *all) {
    strings names = {0}, states = {0};
    for (size_t i = 0; i < all->count; i++) {
        PUSH(&names, backends[i]->id);
        PUSH(&states, state_of(all->items[i]));
    }
    add_row(out, "", &names);
    add_row(out, "", &states);
    for (enum domain domain = 0; domain < DOMAIN_COUNT; domain++) {
        strings levels = {0};
        EACH (found, all) PUSH(&levels, (*found)->unavailable ? "-" : coverage_of(*found, domain).level);
        add_row(out, domain_tokens[domain], &levels);
    }
}

static void add_details(struct buffer *out, const struct backend *backend,
                        const struct capabilities *capabilities) {
    buffer_printf(out, "\n%s: %s\n", backend->id, state_of(capabilities));
    EACH (fact, &capabilities->facts)
        buffer_printf(out, "  %-22s %s\n", fact->name, text_printable(fact->value));
    if (capabilities->unavailable) {
        buffer_printf(out, "  %s\n", text_printable(capabilities->unavailable));
        return;
    }
    for (enum domain domain = 0; domain < DOMAIN_COUNT; domain++) {
        struct coverage coverage = coverage_of(capabilities, domain);
        strings lines = {0};
        EACH (reason, &coverage.reasons)
            PUSH(&lines, text_format("%s: %s", withheld_for(capabilities, domain, *reason), *reason));
        EACH (limitation, &coverage.limitations) PUSH(&lines, *limitation);
        EACH (line, &lines)
            buffer_printf(out, "  %-22s %s\n", line == lines.items ? domain_tokens[domain] : "",
                          text_printable(*line));
    }
}

static void add_shortfalls(struct screen *screen, const char *id, const struct capabilities *capabilities) {
    strings lines = {0};
    for (enum domain domain = 0; domain < DOMAIN_COUNT; domain++) {
        const struct coverage coverage = coverage_of(capabilities, domain);
        EACH (reason, &coverage.reasons)
            PUSH(&lines, text_format("%s: %s", withheld_for(capabilities, domain, *reason), *reason));
    }
    if (!lines.count) return;
    screen_add(screen, STYLE_PLAIN, "");
    screen_add(screen, STYLE_YELLOW, text_format("What %s cannot enforce here:", id));
    EACH (line, &lines) screen_add_row(screen, STYLE_PLAIN, "-", 3, STYLE_PLAIN, *line);
}

/* A run takes a backend with a second kernel only if it is asked to. */
static size_t default_backend(const findings *all) {
    size_t index = 0;
    while (index < all->count &&
           (all->items[index]->unavailable || backends[index]->boundary != BOUNDARY_SHARED_KERNEL))
        index++;
    return index;
}

static const char *overview(struct screen screen, const findings *all, bool usable) {
    const size_t first = default_backend(all);
    if (first < all->count)
        screen_add(
            &screen, STYLE_GREEN,
            text_format("aasm works on this host. Runs use %s, unless their policy needs another backend.",
                        backends[first]->id));
    else
        screen_add(&screen, usable ? STYLE_YELLOW : STYLE_RED,
                   usable ? "aasm works on this host only with --isolation-backend and a backend below."
                          : "aasm cannot make a sandbox on this host.");
    screen_add(&screen, STYLE_PLAIN, "");
    for (size_t i = 0; i < all->count; i++) {
        const char *problem = all->items[i]->unavailable;
        screen_add_row(&screen, STYLE_BOLD, backends[i]->id, COLUMN, problem ? STYLE_PLAIN : STYLE_GREEN,
                       problem ? text_format("unavailable: %s", problem) : state_of(all->items[i]));
    }
    if (first < all->count) add_shortfalls(&screen, backends[first]->id, all->items[first]);
    screen_add(&screen, STYLE_PLAIN, "");
    screen_add(&screen, STYLE_DIM,
               "For each backend's limitations, pipe this command to less, or add --json.");
    return buffer_text(&screen.text);
}

static struct json_object *as_json(const struct backend *backend, const struct capabilities *capabilities) {
    struct json_object *object = json_object_new_object();
    json_set(object, "id", json_new_text(backend->id));
    json_set(object, "available", json_object_new_boolean(!capabilities->unavailable));
    json_set(object, "experimental", json_object_new_boolean(!capabilities->provenance.conformant));
    json_set(object, "reason", json_new_text(capabilities->unavailable));
    struct json_object *facts = json_set(object, "facts", json_object_new_object());
    EACH (fact, &capabilities->facts) json_set(facts, fact->name, json_new_text(fact->value));
    struct json_object *domains = json_set(object, "domains", json_object_new_object());
    for (enum domain domain = 0; domain < DOMAIN_COUNT; domain++) {
        struct coverage coverage = coverage_of(capabilities, domain);
        struct json_object *entry = json_set(domains, domain_tokens[domain], json_object_new_object());
        json_set(entry, "support", json_new_text(coverage.level));
        json_set(entry, "unsupported", json_new_texts(&coverage.missing));
        json_set(entry, "reasons", json_new_texts(&coverage.reasons));
        json_set(entry, "limitations", json_new_texts(&coverage.limitations));
    }
    return object;
}

int command_doctor(char **arguments) {
    struct options options = options_defaults();
    if (!options_parse(&options, FOR_DATA, &arguments)) return STATUS_USAGE;
    if (options.help) return help_print(usage, FOR_DATA, "");
    if (*arguments) {
        log_line("error: aasm doctor takes no arguments, but got %s", *arguments);
        return STATUS_USAGE;
    }
    struct utsname system = {0};
    struct buffer text = {0};
    struct json_object *root = json_object_new_object();
    findings all = {0};
    bool usable = false;
    uname(&system);
    buffer_printf(&text, "Linux %s %s\n\n", text_printable(system.release), system.machine);
    json_set(root, "kernel", json_new_text(system.release));
    json_set(root, "architecture", json_new_text(system.machine));
    struct json_object *list = json_set(root, "backends", json_object_new_array());
    for (const struct backend *const *backend = backends; *backend; backend++) {
        struct capabilities *capabilities = NEW(struct capabilities);
        capabilities->provenance = (*backend)->provenance;
        (*backend)->probe(*backend, PROBE_THOROUGH, NULL, capabilities);
        usable |= !capabilities->unavailable;
        PUSH(&all, capabilities);
        json_append(list, as_json(*backend, capabilities));
    }
    add_table(&text, &all);
    for (size_t i = 0; i < all.count; i++) add_details(&text, backends[i], all.items[i]);
    const struct screen screen = screen_for(STDOUT_FILENO);
    int status = jq_print(&options, json_finish(root),
                          screen.is_terminal ? overview(screen, &all, usable) : buffer_text(&text));
    return status || usable ? status : STATUS_INVALID;
}
