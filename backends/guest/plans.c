#include "backends/guest/plans.h"

/* It tells a program of another build. */
enum { GUEST_REVISION = 0x61670001 };

static void code_command(struct codec *codec, struct runtime_command *command) {
    CODE_EACH(codec, &command->argv, code_text);
}

static void code_runtime(struct codec *codec, struct runtime_plan *plan) {
    code_revision(codec, GUEST_REVISION);
    code_command(codec, &plan->monitor);
    code_number(codec, &plan->link_is_input);
    CODE_EACH(codec, &plan->file_servers, code_command);
    code_bytes(codec, &plan->setup);
    code_plain(codec, &plan->file_bytes, sizeof plan->file_bytes);
    codec->damaged |= plan->file_servers.count > MAX_FILE_SERVERS;
}

static void code_mount(struct codec *codec, struct guest_mount *mount) {
    code_text(codec, &mount->path);
    code_number(codec, &mount->is_tmpfs);
    code_number(codec, &mount->is_directory);
}

static void code_setup(struct codec *codec, struct guest_setup *setup) {
    code_revision(codec, GUEST_REVISION);
    code_number(codec, &setup->uid);
    code_number(codec, &setup->gid);
    code_text(codec, &setup->host_name);
    code_text(codec, &setup->file_system);
    code_text(codec, &setup->cached_options);
    code_text(codec, &setup->shared_options);
    code_text(codec, &setup->tmpfs_options);
    CODE_EACH(codec, &setup->mounts, code_mount);
    code_bytes(codec, &setup->entropy);
}

static void code_descriptor(struct codec *codec, struct session_descriptor *descriptor) {
    code_number(codec, &descriptor->number);
    code_number(codec, &descriptor->stream);
}

static void code_session(struct codec *codec, struct session_plan *plan, struct bytes *launch) {
    code_bytes(codec, launch);
    code_number(codec, &plan->umask);
    code_plain(codec, &plan->ignored_signals, sizeof plan->ignored_signals);
    code_plain(codec, &plan->open_files, sizeof plan->open_files);
    code_plain(codec, &plan->most_open_files, sizeof plan->most_open_files);
    CODE_EACH(codec, &plan->streams, code_number);
    CODE_EACH(codec, &plan->descriptors, code_descriptor);
    EACH (descriptor, &plan->descriptors) codec->damaged |= descriptor->stream >= plan->streams.count;
}

struct bytes runtime_plan_encode(struct runtime_plan plan) {
    struct buffer out = {0};
    code_runtime(&(struct codec){.output = &out}, &plan);
    return (struct bytes){out.data, out.length};
}

struct bytes guest_setup_encode(struct guest_setup setup) {
    struct buffer out = {0};
    code_setup(&(struct codec){.output = &out}, &setup);
    return (struct bytes){out.data, out.length};
}

struct bytes session_plan_encode(struct session_plan plan) {
    struct buffer out = {0};
    struct bytes launch = launch_plan_encode(&plan.launch);
    code_session(&(struct codec){.output = &out}, &plan, &launch);
    return (struct bytes){out.data, out.length};
}

bool runtime_plan_decode(struct bytes encoded, struct runtime_plan *out, struct error *err) {
    struct codec codec = {.input = encoded};
    *out = (struct runtime_plan){0};
    code_runtime(&codec, out);
    return codec_finish(&codec, err);
}

bool guest_setup_decode(struct bytes encoded, struct guest_setup *out, struct error *err) {
    struct codec codec = {.input = encoded};
    *out = (struct guest_setup){0};
    code_setup(&codec, out);
    return codec_finish(&codec, err);
}

bool session_plan_decode(struct bytes encoded, struct session_plan *out, struct error *err) {
    struct codec codec = {.input = encoded};
    struct bytes launch = {0};
    *out = (struct session_plan){0};
    code_session(&codec, out, &launch);
    return codec_finish(&codec, err) && launch_plan_decode(launch, &out->launch, err);
}
