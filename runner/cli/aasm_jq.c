/* aasm-jq FILTER: runs a jq filter over the JSON on stdin, or only checks the filter if stdin is empty.
 * A separate program, so that aasm does not load libjq at every start. */
#include "base/fd.h"
#include "runner/log.h"

#include <jq.h>

enum { MAX_INPUT_BYTES = 256 << 20 };

/* A string without its quotes, and any other value as JSON. Consumes `value`. */
static const char *text_of(jv value) {
    jv text = jv_get_kind(value) == JV_KIND_STRING ? value : jv_dump_string(value, 0);
    const char *copy = text_format("%s", jv_string_value(text));
    jv_free(text);
    return copy;
}

/* Drops the final newline, which the message of halt_error has by convention. */
static const char *line_of(jv message) {
    const char *text = text_of(message);
    size_t length = strlen(text);
    return length && text[length - 1] == '\n' ? text_slice(text, length - 1) : text;
}

static void keep_first_error(void *data, jv message) {
    const char **first = data, *text = text_of(message);
    if (!*first) *first = text_slice(text, strcspn(text, "\n"));
}

static const char *collect(jq_state *state, const char *json, const char **problem) {
    struct buffer out = {0};
    jq_start(state, jv_parse(json), 0);
    jv result = jq_next(state);
    for (; jv_is_valid(result); result = jq_next(state)) buffer_printf(&out, "%s\n", text_of(result));
    jv message = jv_invalid_get_msg(result);
    if (jv_get_kind(message) != JV_KIND_NULL) *problem = text_of(message);
    /* Of the two ways to halt, only halt_error leaves a message. */
    if (jq_halted(state) && jv_is_valid(message = jq_get_error_message(state))) *problem = line_of(message);
    return buffer_text(&out);
}

/* On failure, writes the reason to stdout in place of the result. */
int main(int argc, char **argv) {
    struct buffer input = {0};
    const char *problem = NULL, *output = "";
    if (argc != 2 || !fd_read_all(STDIN_FILENO, MAX_INPUT_BYTES, &input)) return STATUS_USAGE;
    jq_state *state = jq_init();
    if (!state) arena_exhausted();
    jq_set_error_cb(state, keep_first_error, &problem);
    /* Without these, libjq aborts on a filter that imports a module. */
    jq_set_attr(state, jv_string("JQ_LIBRARY_PATH"), jv_array());
    jq_set_attr(state, jv_string("JQ_ORIGIN"), jv_string("/"));
    jq_set_attr(state, jv_string("PROGRAM_ORIGIN"), jv_string("/"));
    bool compiled = jq_compile(state, argv[1]);
    if (compiled && input.length) output = collect(state, input.data, &problem);
    if (!compiled && !problem) problem = "the filter does not compile";
    jq_teardown(&state);
    return print_text(problem ? problem : output) || problem ? STATUS_INVALID : 0;
}
