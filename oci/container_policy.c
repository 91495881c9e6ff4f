#include "oci/container_policy.h"

#include "policy/compose/compose.h"
#include "policy/parse/values.h"

static void code_optional(struct codec *codec, const char **text) {
    uint32_t present = *text != NULL;
    code_number(codec, &present);
    if (present) code_text(codec, text);
}

static void code_origin(struct codec *codec, struct origin *origin) {
    code_plain(codec, &origin->author, sizeof origin->author);
    code_optional(codec, &origin->source);
    code_number(codec, &origin->line);
    code_number(codec, &origin->column);
}

static void code_rule(struct codec *codec, struct rule *rule) {
    const char *host = rule->host ? host_pattern_text(rule->host) : NULL;
    code_text(codec, &rule->text);
    code_optional(codec, &rule->value);
    code_optional(codec, &rule->variable);
    code_optional(codec, &host);
    code_plain(codec, &rule->implicit, sizeof rule->implicit);
    code_plain(codec, &rule->optional, sizeof rule->optional);
    code_plain(codec, &rule->exclusive, sizeof rule->exclusive);
    code_origin(codec, &rule->origin);
    if (codec->output || !host) return;
    struct host_pattern *pattern = NEW(struct host_pattern);
    if (host_pattern_parse(host, pattern)) codec->damaged = true;
    rule->host = pattern;
}

static void code_document(struct codec *codec, struct document **slot) {
    struct document *document = *slot = *slot ? *slot : NEW(struct document);
    code_origin(codec, &document->origin);
    for (enum list_id id = 0; id < LIST_COUNT; id++) {
        struct list *list = &document->lists[id];
        /* The files of secrets are paths on the host, which the container never needs. */
        if (id == LIST_SECRET_FILES) continue;
        code_plain(codec, &list->state, sizeof list->state);
        code_origin(codec, &list->origin);
        CODE_EACH(codec, &list->rules, code_rule);
        if (codec->output) continue;
        list->rules.capacity = list->rules.count;
        if (id == LIST_HTTP || id == LIST_GIT)
            EACH (rule, &list->rules)
                codec->damaged |= !rule->text || value_parse_entry(id, rule->text, rule);
    }
    for (enum setting_id id = 0; id < SETTING_COUNT; id++) {
        struct setting *setting = &document->settings[id];
        code_plain(codec, &setting->stated, sizeof setting->stated);
        code_plain(codec, &setting->value, sizeof setting->value);
        code_origin(codec, &setting->origin);
    }
}

bool container_policy_load(struct json_object *config, const struct settings *settings,
                           struct container_policy *out, struct diagnostics *found) {
    struct buffer encoded = {0};
    struct error err;
    strings files = {0};
    PUSH(&files, config_policy_path(config, settings, &err));
    if (!files.items[0]) {
        diagnose_error(found, NULL, "%s", err.text);
        return false;
    }
    documents tiers = policy_load_tiers(&files, &settings->host_env, found);
    /* Each exec and each restart would be issued them anew. */
    EACH (tier, &tiers)
        if ((*tier)->leases.count)
            diagnose_error(found, &(*tier)->lists[LIST_LEASES].origin,
                           "authority.leases is unsupported for a container; remove it, or use aasm run");
    if (found->error_count) return false;
    CODE_EACH(&(struct codec){.output = &encoded}, &tiers, code_document);
    *out = (struct container_policy){{encoded.data, encoded.length},
                                     policy_cascade_pathless(&tiers, &settings->host_env, found)};
    return out->effective;
}

bool container_policy_decode(struct bytes tiers, documents *out, struct error *err) {
    struct codec codec = {.input = tiers};
    CODE_EACH(&codec, out, code_document);
    return codec_finish(&codec, err);
}
