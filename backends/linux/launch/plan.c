#include "backends/linux/launch/plan.h"

/* "aa", and a revision that tells a launcher from another build. */
enum { LAUNCH_PLAN_MAGIC = 0x6161000b };

static void code_mount(struct codec *codec, struct mount_op *op) {
    code_number(codec, &op->kind);
    code_number(codec, &op->flags);
    code_number(codec, &op->mode);
    code_text(codec, &op->path);
    code_text(codec, &op->source);
    if (op->kind == MOUNT_FILE && !op->content) op->content = NEW(struct bytes);
    if (op->kind == MOUNT_FILE) code_bytes(codec, op->content);
    codec->damaged = codec->damaged || op->kind >= MOUNT_KIND_COUNT || *op->path != '/';
}

static void code_rule(struct codec *codec, struct access_rule *rule) {
    code_text(codec, &rule->path);
    code_number(codec, &rule->rights);
}

static void code_limit(struct codec *codec, struct process_limit *limit) {
    code_number(codec, &limit->resource);
    code_plain(codec, &limit->value, sizeof limit->value);
}

static void code_plan(struct codec *codec, struct launch_plan *plan) {
    code_revision(codec, LAUNCH_PLAN_MAGIC);
    code_number(codec, &plan->uid);
    code_number(codec, &plan->gid);
    code_number(codec, &plan->switch_account);
    code_plain(codec, &plan->capabilities, sizeof plan->capabilities);
    code_number(codec, &plan->root_is_image);
    code_number(codec, &plan->landlock_abi);
    code_number(codec, &plan->terminal_fds);
    code_number(codec, &plan->foreground);
    code_number(codec, &plan->networked);
    code_number(codec, &plan->mediated);
    code_number(codec, &plan->denied_tcp);
    code_number(codec, &plan->own_proc_rights);
    code_bytes(codec, &plan->terminal_modes);
    code_bytes(codec, &plan->terminal_size);
    CODE_EACH(codec, &plan->mounts, code_mount);
    CODE_EACH(codec, &plan->rules, code_rule);
    code_guard_plan(codec, &plan->guard);
    CODE_EACH(codec, &plan->kept_fds, code_number);
    CODE_EACH(codec, &plan->limits, code_limit);
    code_plain(codec, &plan->tmpfs_bytes, sizeof plan->tmpfs_bytes);
    code_number(codec, &plan->trace_buffer_bytes);
    code_bytes(codec, &plan->trace_buffer_head);
    code_bytes(codec, &plan->built_in_filter);
    code_bytes(codec, &plan->filter_without_listener);
    code_bytes(codec, &plan->policy_filter);
    code_text(codec, &plan->workdir);
    CODE_EACH(codec, &plan->argv, code_text);
    CODE_EACH(codec, &plan->environment, code_text);
}

const char *launch_plan_node_name(const struct launch_plan *plan, const struct mount_op *op) {
    return text_format("%td", op - plan->mounts.items);
}

struct bytes launch_plan_encode(const struct launch_plan *plan) {
    struct buffer output = {0};
    struct launch_plan copy = *plan;
    code_plan(&(struct codec){.output = &output}, &copy);
    return (struct bytes){output.data, output.length};
}

bool launch_plan_decode(struct bytes encoded, struct launch_plan *out, struct error *err) {
    struct codec codec = {.input = encoded};
    *out = (struct launch_plan){0};
    code_plan(&codec, out);
    return codec_finish(&codec, err);
}
