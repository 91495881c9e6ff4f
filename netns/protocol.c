#include "netns/protocol.h"

/* The bytes "an", and a revision that detects a proxy from another build. */
enum { SETTINGS_MAGIC = 0x616e0005 };

#define CODE_PLAIN(codec, pointer) code_plain(codec, pointer, sizeof *(pointer))

static void code_pattern(struct codec *codec, struct host_pattern *pattern) {
    CODE_PLAIN(codec, &pattern->kind);
    code_text(codec, &pattern->name);
    code_text(codec, &pattern->label);
    CODE_PLAIN(codec, &pattern->address);
    CODE_PLAIN(codec, &pattern->prefix);
    CODE_PLAIN(codec, &pattern->port);
    CODE_PLAIN(codec, &pattern->reach);
    codec->damaged |= pattern->kind > HOST_ANY || pattern->prefix > ADDRESS_BITS;
}

static void code_pin(struct codec *codec, struct pin *pin) {
    code_text(codec, &pin->name);
    CODE_PLAIN(codec, &pin->address);
}

static void code_upstream_proxy(struct codec *codec, struct upstream_proxy *upstream) {
    CODE_PLAIN(codec, &upstream->proxy);
    code_text(codec, &upstream->authorization);
    codec->damaged |= upstream->proxy.name[MAX_HOST_NAME] != '\0';
}

static void code_binding(struct codec *codec, struct binding *binding) {
    code_text(codec, &binding->name);
    code_text(codec, &binding->placeholder);
    code_text(codec, &binding->secret);
    code_text(codec, &binding->header);
    code_pattern(codec, &binding->host);
    code_number(codec, &binding->admits_others);
}

static void code_rule(struct codec *codec, struct request_rule *rule) {
    code_number(codec, &rule->kind);
    code_number(codec, &rule->tier);
    code_number(codec, &rule->takes_flags);
    code_pattern(codec, &rule->host);
    code_text(codec, &rule->path);
    CODE_EACH(codec, &rule->methods, code_text);
    CODE_EACH(codec, &rule->branches, code_text);
    code_text(codec, &rule->origin);
}

static void code_login(struct codec *codec, struct login_spec *login) {
    code_text(codec, &login->store);
    if (!login->store || !*login->store) return;
    code_text(codec, &login->tool);
    code_text(codec, &login->sign_in_command);
    for (struct login_url *url = login->urls; url < login->urls + LOGIN_URL_COUNT; url++) {
        CODE_PLAIN(codec, &url->host);
        code_text(codec, &url->path);
        codec->damaged |= url->host.name[MAX_HOST_NAME] != '\0';
    }
    code_text(codec, &login->key_field);
    code_text(codec, &login->account_field);
    for (size_t i = 0; i < COUNT(login->prefixes); i++) code_text(codec, &login->prefixes[i]);
    code_number(codec, &login->is_sign_in);
    code_number(codec, &login->has_other_access);
    CODE_EACH(codec, &login->passed_keys, code_text);
}

static void code_settings(struct codec *codec, struct network_spec *network) {
    code_revision(codec, SETTINGS_MAGIC);
    CODE_EACH(codec, &network->allowed, code_pattern);
    CODE_EACH(codec, &network->denied, code_pattern);
    code_number(codec, &network->asks);
    CODE_PLAIN(codec, &network->valid_until);
    CODE_EACH(codec, &network->pins, code_pin);
    CODE_EACH(codec, &network->host_ports, code_number);
    CODE_EACH(codec, &network->published, CODE_PLAIN);
    CODE_PLAIN(codec, &network->ceilings);
    code_upstream_proxy(codec, &network->upstream_proxies.secure);
    code_upstream_proxy(codec, &network->upstream_proxies.plain);
    CODE_EACH(codec, &network->upstream_proxies.exempt, code_pattern);
    CODE_EACH(codec, &network->bindings, code_binding);
    CODE_EACH(codec, &network->rules, code_rule);
    CODE_EACH(codec, &network->roots, code_text);
    code_login(codec, &network->login);
    code_number(codec, &network->resets_unreachable);
}

struct network_spec settings_without_secrets(const struct network_spec *network) {
    struct network_spec sent = *network;
    sent.bindings = (struct network_spec){0}.bindings;
    EACH (binding, &network->bindings)
        PUSH(&sent.bindings, (struct binding){binding->name, .host = binding->host});
    sent.rules.count = sent.roots.count = 0;
    sent.login = (struct login_spec){.store = network->login.store};
    return sent;
}

struct bytes settings_encode(const struct network_spec *network) {
    struct buffer output = {0};
    struct network_spec copy = *network;
    code_settings(&(struct codec){.output = &output}, &copy);
    return (struct bytes){output.data, output.length};
}

bool settings_decode(struct bytes encoded, struct network_spec *out, struct error *err) {
    struct codec codec = {.input = encoded};
    *out = (struct network_spec){.mode = NETWORK_PROXIED};
    code_settings(&codec, out);
    return codec_finish(&codec, err);
}
