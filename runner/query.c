#include "runner/query.h"

#include "runner/say.h"

#include <dlfcn.h>
#include <jq.h>

#define JQ_FUNCTIONS(X)                                                                                      \
    X(jq_init)                                                                                               \
    X(jq_set_error_cb) X(jq_set_attr) X(jq_compile) X(jq_start) X(jq_next) X(jq_teardown) X(jv_parse)        \
        X(jv_get_kind) X(jv_copy) X(jv_free) X(jv_string) X(jv_array) X(jv_string_value) X(jv_dump_string)   \
            X(jv_invalid_get_msg)

#define AS_POINTER(name) __typeof__(name) *(name);
static struct { JQ_FUNCTIONS(AS_POINTER) } jq;

static bool load_library(struct error *err) {
    void *library = dlopen("libjq.so.1", RTLD_NOW);
    bool whole = library;
#define LOAD(name) whole = whole && (jq.name = (__typeof__(jq.name))dlsym(library, #name));
    JQ_FUNCTIONS(LOAD)
    return whole || error_set(err, 0, "libjq cannot be loaded (%s); install it, or use --json", dlerror());
}

/* Consumes `value`. */
static const char *text_of(jv value) {
    bool bare = jq.jv_get_kind(value) == JV_KIND_STRING;
    jv text = bare ? value : jq.jv_dump_string(value, 0);
    const char *copy = text_format("%s", jq.jv_string_value(text));
    jq.jv_free(text);
    return copy;
}

static void keep_first_error(void *data, jv message) {
    const char **first = data, *text = text_of(message);
    if (!*first) *first = text_slice(text, strcspn(text, "\n"));
}

static const char *collect(jq_state *state, const char *json, const char **problem) {
    struct buffer out = {0};
    jq.jq_start(state, jq.jv_parse(json), 0);
    jv result = jq.jq_next(state);
    for (; jq.jv_get_kind(result) != JV_KIND_INVALID; result = jq.jq_next(state))
        buffer_printf(&out, "%s\n", text_of(result));
    jv message = jq.jv_invalid_get_msg(result);
    if (jq.jv_get_kind(message) != JV_KIND_NULL) *problem = text_of(message);
    return buffer_text(&out);
}

bool query_run(const char *json, const char *filter, const char **out, struct error *err) {
    if (!load_library(err)) return error_wrap(err, "--jq");
    const char *problem = NULL;
    jq_state *state = jq.jq_init();
    if (!state) mem_exhausted();
    jq.jq_set_error_cb(state, keep_first_error, &problem);
    /* Without these, libjq aborts on a filter that imports a module. */
    jq.jq_set_attr(state, jq.jv_string("JQ_LIBRARY_PATH"), jq.jv_array());
    jq.jq_set_attr(state, jq.jv_string("JQ_ORIGIN"), jq.jv_string("/"));
    jq.jq_set_attr(state, jq.jv_string("PROGRAM_ORIGIN"), jq.jv_string("/"));
    if (jq.jq_compile(state, filter))
        *out = json ? collect(state, json, &problem) : "";
    else if (!problem)
        problem = "the filter does not compile";
    jq.jq_teardown(&state);
    return !problem || error_set(err, 0, "--jq: %s", problem);
}

int query_print(const char *json, const char *filter) {
    struct error err;
    if (!filter || query_run(json, filter, &json, &err)) return print_text(json);
    say("error: %s", err.text);
    return STATUS_USAGE;
}
