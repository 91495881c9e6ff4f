#include "runner/cli/commands/policy_learn.h"

#include "base/format/json_read.h"
#include "base/format/json_write.h"
#include "policy/parse/schema.h"
#include "runner/cli/jq.h"
#include "runner/learn/record.h"
#include "runner/learn/yaml.h"
#include "runner/log.h"
#include "runner/receipts/chosen_run.h"

#include <errno.h>
#include <unistd.h>

static bool explain_absence(const struct verification *run, struct error *err) {
    const char *id = verification_text(run, "run_id");
    if (run->is_running)
        return error_set(err, 0, "run %s is still going, and --learn keeps its record when a run ends", id);
    if (!verification_saw_the_end(run))
        return error_set(err, 0,
                         "run %s was cut off before it could keep a record; run it again with --learn", id);
    return error_set(err, 0, "run %s has no record of what it used; run it again with --learn", id);
}

static bool add_record(const struct host_env *host_env, const char *run_id, struct json_object *records,
                       struct error *err) {
    struct verification run;
    struct buffer text = {0};
    if (!chosen_run_open(host_env, run_id, false, &run, err)) return false;
    const char *path = text_format("%s" LEARNED_SUFFIX, run.stem);
    if (access(path, F_OK) < 0 && errno == ENOENT) return explain_absence(&run, err);
    if (!json_read(path, MAX_LEARNED_BYTES, &text, err)) return false;
    struct json_object *record = json_keep(json_parse(buffer_text(&text), text.length, err));
    if (!json_is(record, "schema", LEARNED_SCHEMA))
        return error_set(err, 0, "%s is damaged; run the job again with --learn", path);
    EACH_JSON (other, records)
        if (json_object_equal(other, record)) return true;
    json_append(records, json_object_get(record));
    return true;
}

static struct json_object *child_of(struct json_object *parent, const char *key, enum json_type type) {
    struct json_object *child = json_object_object_get(parent, key);
    if (json_object_is_type(child, type)) return child;
    return json_set(parent, key,
                    type == json_type_array ? json_object_new_array() : json_object_new_object());
}

static void add_to_policy(struct json_object *section, const struct proposed *entry) {
    const strings path = text_split(entry->key, '.');
    struct json_object *value = json_object_get(entry->value);
    for (size_t i = 0; i + 1 < path.count; i++) section = child_of(section, path.items[i], json_type_object);
    if (entry->is_setting)
        json_set(section, key_name(entry->key), value);
    else if (entry->name)
        json_set(child_of(section, key_name(entry->key), json_type_object), entry->name, value);
    else
        json_append(child_of(section, key_name(entry->key), json_type_array), value);
}

static const char *json_of(const struct proposal *proposal, const char *yaml) {
    struct json_object *root = json_object_new_object();
    json_set(root, "runs", json_new_texts(&proposal->run_ids));
    struct json_object *policy = json_set(root, "policy", json_object_new_object());
    json_set(policy, "include", json_object_new_array());
    EACH (entry, &proposal->entries) add_to_policy(policy, entry);
    json_set(root, "left_out", json_new_texts(&proposal->left_out));
    json_set(root, "refused", json_new_texts(&proposal->refused));
    json_set(root, "lost", json_new_texts(&proposal->lost));
    json_set(root, "yaml", json_new_exact_text(yaml));
    return json_finish(root);
}

int policy_learn(const struct options *options, const strings *run_ids) {
    struct json_object *records = json_keep(json_object_new_array());
    struct diagnostics found = {0};
    struct error err;
    for (size_t i = 0; i < run_ids->count || !i; i++) {
        if (add_record(&options->host_env, run_ids->count ? run_ids->items[i] : NULL, records, &err))
            continue;
        log_line("error: %s", err.text);
        return STATUS_INVALID;
    }
    const struct proposal proposal = proposal_of(records);
    const char *yaml = yaml_of_proposal(&proposal);
    schema_parse(yaml, strlen(yaml), (struct origin){.source = "the learned policy"}, &found);
    if (found.error_count) {
        log_line("error: these runs make no valid policy: %s; name fewer, or run the job again with --learn",
                 found.errors.items[0]);
        return STATUS_INVALID;
    }
    EACH (lost, &proposal.lost) log_line("warning: not recorded: %s", *lost);
    return jq_print(options, json_of(&proposal, yaml), yaml);
}
