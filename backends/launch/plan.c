#include "backends/launch/plan.h"

/* "aa", and a revision that tells a launcher from another build. */
enum { PLAN_MAGIC = 0x61610001 };

/* One description of the layout serves both directions, so they cannot drift apart. */
struct codec {
    struct buffer *output; /* NULL when decoding */
    struct bytes input;
    bool damaged;
};

static const char *take(struct codec *codec, size_t length) {
    const char *start = codec->input.data;
    codec->damaged |= length > codec->input.length;
    if (codec->damaged) return NULL;
    codec->input = (struct bytes){start + length, codec->input.length - length};
    return start;
}

static void code_number(struct codec *codec, uint32_t *number) {
    const char *source = codec->output ? NULL : take(codec, sizeof *number);
    if (source) memcpy(number, source, sizeof *number);
    if (codec->output) buffer_add(codec->output, number, sizeof *number);
}

static void code_bytes(struct codec *codec, struct bytes *bytes) {
    uint32_t length = (uint32_t)bytes->length;
    code_number(codec, &length);
    if (codec->output)
        buffer_add(codec->output, bytes->data, length);
    else
        *bytes = (struct bytes){take(codec, length), length};
}

static void code_text(struct codec *codec, const char **text) {
    const char *value = *text ? *text : "";
    struct bytes bytes = {value, strlen(value) + 1};
    code_bytes(codec, &bytes);
    if (codec->output || codec->damaged) return;
    codec->damaged = !bytes.length || strnlen(bytes.data, bytes.length) != bytes.length - 1;
    *text = bytes.data;
}

static void code_mount(struct codec *codec, struct mount_op *op) {
    code_number(codec, &op->kind);
    code_number(codec, &op->flags);
    code_number(codec, &op->mode);
    code_text(codec, &op->path);
    code_text(codec, &op->source);
    codec->damaged = codec->damaged || op->kind >= MOUNT_KIND_COUNT || *op->path != '/';
}

static void code_rule(struct codec *codec, struct access_rule *rule) {
    code_text(codec, &rule->path);
    code_number(codec, &rule->rights);
}

/* When decoding, makes room for the elements and for a NULL after them. */
static void *code_count(struct codec *codec, void *items, size_t *count, size_t size) {
    uint32_t number = (uint32_t)*count;
    code_number(codec, &number);
    if (codec->output) return items;
    codec->damaged |= number > codec->input.length / sizeof(uint32_t);
    *count = codec->damaged ? 0 : number;
    return mem_alloc(*count + 1, size);
}

#define CODE_EACH(codec, vec, code)                                                                          \
    do {                                                                                                     \
        (vec)->items = code_count(codec, (vec)->items, &(vec)->count, sizeof(__typeof__(*(vec)->items)));    \
        EACH (item, vec) code(codec, item);                                                                  \
    } while (0)

static void code_plan(struct codec *codec, struct launch_plan *plan) {
    uint32_t magic = PLAN_MAGIC;
    code_number(codec, &magic);
    codec->damaged |= magic != PLAN_MAGIC;
    code_number(codec, &plan->uid);
    code_number(codec, &plan->gid);
    code_number(codec, &plan->switch_account);
    code_number(codec, &plan->landlock_abi);
    code_number(codec, &plan->terminal_fds);
    code_number(codec, &plan->foreground);
    code_bytes(codec, &plan->terminal_modes);
    code_bytes(codec, &plan->terminal_size);
    CODE_EACH(codec, &plan->mounts, code_mount);
    CODE_EACH(codec, &plan->rules, code_rule);
    CODE_EACH(codec, &plan->kept_fds, code_number);
    code_bytes(codec, &plan->built_in_filter);
    code_bytes(codec, &plan->policy_filter);
    code_text(codec, &plan->workdir);
    CODE_EACH(codec, &plan->argv, code_text);
    CODE_EACH(codec, &plan->environment, code_text);
}

struct bytes plan_encode(const struct launch_plan *plan) {
    struct buffer output = {0};
    struct launch_plan copy = *plan;
    code_plan(&(struct codec){.output = &output}, &copy);
    return (struct bytes){output.data, output.length};
}

bool plan_decode(struct bytes encoded, struct launch_plan *out, struct error *err) {
    struct codec codec = {.input = encoded};
    *out = (struct launch_plan){0};
    code_plan(&codec, out);
    if (!codec.damaged && !codec.input.length) return true;
    return error_set(err, 0,
                     "it is damaged, or comes from another version of aasm; install both from one build");
}
