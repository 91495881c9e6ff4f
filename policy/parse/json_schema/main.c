/* Runs during the build, and prints a policy's JSON Schema from the parser's tables. The schema checks keys,
 * types and choices. The rest is left to `aasm policy validate`. */
#include "base/format/json_write.h"
#include "policy/parse/json_schema/notes.h"
#include "policy/parse/schema.h"

#include <json-c/json_tokener.h>
#include <stdio.h>

static const char scalar[] = "{\"type\": [\"string\", \"number\", \"boolean\"]}";

static struct json_object *parsed(const char *json) {
    struct json_object *value = json_tokener_parse(json);
    if (!value) abort();
    return value;
}

static struct json_object *at(struct json_object *object, const char *key) {
    return json_object_object_get(object, key);
}

static struct json_object *choice_or_scalar(const char *const *choices) {
    if (!choices) return parsed(scalar);
    struct json_object *schema = parsed("{\"enum\": []}");
    for (; *choices; choices++) json_append(at(schema, "enum"), json_new_text(*choices));
    return schema;
}

static struct json_object *list_of(struct json_object *entry) {
    struct json_object *schema = parsed("{\"type\": \"array\"}");
    json_set(schema, "items", entry);
    return schema;
}

static const char *const *choices_of(enum entry_kind kind) {
    return kind == ENTRY_DOMAIN ? domain_tokens : kind == ENTRY_BOUNDARY ? boundary_tokens : NULL;
}

/* Empty, and so open to any value, if the reader is not one of the common ones. */
static struct json_object *value_schema(const struct key *key) {
    if (key->read == read_list) return list_of(choice_or_scalar(choices_of(list_info[key->target].entry)));
    if (key->read == read_setting && (key->target == SETTING_UNDOABLE || key->target == SETTING_ASK))
        return parsed("{\"type\": \"boolean\"}");
    if (key->read == read_setting) return choice_or_scalar(setting_info[key->target].choices);
    if (key->read == read_texts) return list_of(choice_or_scalar(key->choices));
    if (key->read == read_text || key->read == read_choice) return choice_or_scalar(key->choices);
    if (key->read == read_bool) return parsed("{\"type\": \"boolean\"}");
    if (key->read == read_count || key->read == read_positive_count) return parsed(scalar);
    if (key->read == read_pairs)
        return parsed(text_format("{\"type\": \"object\", \"additionalProperties\": %s}", scalar));
    return json_object_new_object();
}

/* A null value is the same as an absent key. */
static void allow_null(struct json_object *schema) {
    struct json_object *type = at(schema, "type");
    if (json_object_is_type(type, json_type_string))
        type = json_set(schema, "type", parsed(text_format("[\"%s\"]", json_object_get_string(type))));
    if (type) json_append(type, json_new_text("null"));
    if (at(schema, "enum")) json_object_array_add(at(schema, "enum"), NULL);
}

static struct json_object *map_schema(const struct key *table, const char *prefix);

static struct json_object *key_schema(const struct key *key, const char *path) {
    const struct key_note *note = key_notes;
    while (note->path && !text_equal(note->path, path)) note++;
    struct json_object *schema = NULL;
    if (key->members) {
        schema = map_schema(key->members, key->members == body_keys ? "" : text_format("%s.", path));
        if (note->form) {
            struct json_object *list = parsed(note->form);
            json_set(list, "items", schema);
            schema = list;
        }
    } else {
        schema = note->form ? parsed(note->form) : value_schema(key);
    }
    if (!key->required) allow_null(schema);
    if (note->description) json_set(schema, "description", json_new_text(note->description));
    return schema;
}

static struct json_object *map_schema(const struct key *table, const char *prefix) {
    struct json_object *schema =
        parsed("{\"type\": \"object\", \"additionalProperties\": false, \"properties\": {}}");
    strings required = {0};
    for (const struct key *key = table; key->name; key++) {
        json_set(at(schema, "properties"), key->name,
                 key_schema(key, text_format("%s%s", prefix, key->name)));
        if (key->required) PUSH(&required, key->name);
    }
    if (required.count) json_set(schema, "required", json_new_texts(&required));
    return schema;
}

static struct json_object *top_schema(const struct key *table) {
    struct json_object *schema = map_schema(table, "");
    json_set(at(schema, "properties"), "$schema",
             parsed("{\"description\": \"Where an editor finds this schema.\"}"));
    json_set(schema, "patternProperties",
             parsed("{\"^x-\": {\"description\": \"Ignored. A place for YAML anchors.\"}}"));
    return schema;
}

int main(void) {
    struct json_object *schema =
        parsed("{\"$schema\": \"http://json-schema.org/draft-07/schema#\", \"title\": \"aasm policy\"}");
    struct json_object *forms = json_set(schema, "anyOf", json_object_new_array());
    json_append(forms, top_schema(body_keys));
    json_append(forms, top_schema(envelope_keys));
    return fputs(json_finish(schema), stdout) < 0 || fflush(stdout) != 0;
}
