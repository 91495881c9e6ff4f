#include "runner/report/render.h"

#include "base/format/json_write.h"
#include "policy/leases/lease.h"

#include <ctype.h>

enum { SHOWN_SELECTORS = 3 };

/* Control characters become spaces, and runs of them collapse. */
static const char *one_line(const char *value) {
    char *line = arena_alloc(strlen(value) + 1, 1), *end = line;
    for (; *value; value++) {
        if (*value != ' ' && !iscntrl((unsigned char)*value))
            *end++ = *value;
        else if (end > line && end[-1] != ' ')
            *end++ = ' ';
    }
    return text_printable(text_trim(line));
}

static const char *render_kv(const report_entries *entries) {
    struct buffer out = {0};
    EACH (entry, entries) buffer_printf(&out, "%s=%s\n", entry->key, one_line(entry->value));
    return buffer_text(&out);
}

static bool is_index(const char *name) { return isdigit((unsigned char)*name); }

/* Elements arrive in order, so a missing one is always the next. */
static struct json_object *attach(struct json_object *parent, const char *name, struct json_object *value) {
    return is_index(name) ? json_append(parent, value) : json_set(parent, name, value);
}

static struct json_object *container(struct json_object *parent, const char *name, bool array) {
    struct json_object *child = is_index(name) ? json_object_array_get_idx(parent, strtoul(name, NULL, 10))
                                               : json_object_object_get(parent, name);
    return child ? child : attach(parent, name, array ? json_object_new_array() : json_object_new_object());
}

static void add_entry(struct json_object *node, const struct report_entry *entry) {
    static const char *const plain_counts[] = {"target_arg_count", "requested_requirement_count",
                                               "domain_count",     "contradiction_count",
                                               "residual_count",   NULL};
    strings path = text_split(entry->key, '.');
    for (size_t i = 0; i + 1 < path.count; i++)
        node = container(node, path.items[i], is_index(path.items[i + 1]));
    const char *name = path.items[path.count - 1];
    switch (entry->type) {
    case VALUE_TEXT: attach(node, name, json_new_text(entry->value)); break;
    case VALUE_BOOL: attach(node, name, json_object_new_boolean(text_equal(entry->value, "true"))); break;
    case VALUE_NUMBER:
        attach(node, name, json_object_new_int64(strtoll(entry->value, NULL, 10)));
        /* So that an empty list is [], which a filter can iterate over. */
        if (text_ends_with(name, "_count") && words_find(plain_counts, name) < 0)
            container(node, text_slice(name, strlen(name) - strlen("_count")), true);
        break;
    }
}

static const char *render_json(const report_entries *entries) {
    struct json_object *root = json_object_new_object();
    EACH (entry, entries) add_entry(root, entry);
    return json_finish(root);
}

static const char *summarise(const struct requirement *requirement) {
    const strings *selectors = &requirement->selectors;
    const char *verb = selectors->count ? selectors->items[0] : "";
    bool grant = text_after(verb, "permit-only:");
    strings shown = {0};
    if (requirement->scope == SCOPE_LIMIT) return verb;
    if (!selectors->count) return requirement->scope == SCOPE_WHOLE ? "nothing granted" : "nothing in common";
    for (size_t i = 0; i < selectors->count && i < SHOWN_SELECTORS; i++)
        PUSH(&shown, strchr(selectors->items[i], ':') + 1);
    if (selectors->count > shown.count)
        PUSH(&shown, text_format("and %zu more", selectors->count - SHOWN_SELECTORS));
    return text_format("%.*s %s", grant ? 4 : (int)strcspn(verb, ":"), grant ? "only" : verb,
                       strings_join(&shown, ", "));
}

static void add_table(struct buffer *out, const struct report *report) {
    static const char row[] = "%-22s %-22s %-12s %s";
    buffer_printf(out, row, "DOMAIN", "REQUESTED", "STATE", "CLAIM\n");
    for (enum domain domain = 0; domain < DOMAIN_COUNT; domain++) {
        struct assessment assessment = report_domain(report, domain);
        buffer_printf(out, row, domain_tokens[domain], request_tokens[report->spec->requested[domain]],
                      control_state_tokens[assessment.state],
                      text_format("%s\n", claim_tokens[assessment.claim]));
    }
}

static void add_notes(struct buffer *out, const char *heading, const notes *list) {
    if (list->count) buffer_printf(out, "\n%s:\n", heading);
    EACH (note, list)
        buffer_printf(out, "  %-18s %s\n", domain_tokens[note->domain], text_printable(note->text));
}

static void add_lines(struct buffer *out, const char *heading, const strings *lines) {
    if (lines->count) buffer_printf(out, "\n%s:\n", heading);
    EACH (line, lines) buffer_printf(out, "  %s\n", text_printable(*line));
}

static void add_leases(struct buffer *out, const struct leases *leases) {
    notes lines = {0};
    EACH (lease, &leases->items)
        notes_add(&lines, (*lease)->domain, "%s, for %u s", lease_scope_text(*lease),
                  leases->domains[(*lease)->domain].shortest->ttl_seconds);
    add_notes(out, "Leases", &lines);
}

static const char *render_text(const struct report *report, const report_entries *entries) {
    const struct spec *spec = report->spec;
    const struct candidate *chosen = report->selection.chosen;
    const char *posture = launch_posture_tokens[report_posture(report)];
    struct buffer out = {0};
    notes asked = {0};
    strings reasons = report_reasons(report);
    EACH (requirement, &spec->requirements)
        notes_add(&asked, control_info[requirement->control].domain, "%s", summarise(requirement));
    buffer_printf(&out, "posture: %s\nbackend: %s\npolicy:  %s\n\n", posture,
                  chosen ? chosen->backend->id : "none",
                  text_printable(strings_join(&report->sources, ", ")));
    add_table(&out, report);
    add_lines(&out, "Reasons", &reasons);
    add_notes(&out, "Requirements", &asked);
    if (spec->leases) add_leases(&out, spec->leases);
    if (chosen) add_notes(&out, "Limitations", &chosen->capabilities.limitations);
    add_notes(&out, "Rules with no effect", &spec->gaps);
    add_lines(&out, "Unmapped", &spec->unmapped);
    buffer_printf(&out, "\n--- execution isolation (machine-readable) ---\n%s", render_kv(entries));
    return buffer_text(&out);
}

const char *render_report(const struct report *report, enum output format) {
    report_entries entries = report_list(report);
    return format == OUTPUT_JSON ? render_json(&entries)
           : format == OUTPUT_KV ? render_kv(&entries)
                                 : render_text(report, &entries);
}
