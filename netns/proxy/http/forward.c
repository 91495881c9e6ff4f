#include "netns/proxy/http/forward.h"

/* Remembers a failure, so that a run of writes needs one check. */
struct writer {
    struct buf *out;
    bool failed;
};

static void put(struct writer *writer, struct bytes bytes) {
    if (!writer->failed) writer->failed = !buf_add(writer->out, bytes.data, bytes.length);
}

static void put_text(struct writer *writer, const char *text) {
    put(writer, (struct bytes){text, strlen(text)});
}

/* RFC 9112 section 3.2. In absolute form, "*" becomes a URL whose path is empty. */
static void put_target(struct writer *writer, struct bytes path, const char *authority, bool absolute) {
    if (absolute) {
        put_text(writer, "http://");
        put_text(writer, authority);
    }
    if (http_is(path, "*")) {
        if (!absolute) put(writer, path);
        return;
    }
    if (!http_starts_with(path, "/")) put_text(writer, "/");
    put(writer, path);
}

static bool is_dropped(struct bytes name, bool absolute) {
    return http_is(name, "proxy-authorization") || http_is(name, "proxy-connection") ||
           (absolute && http_is(name, "upgrade"));
}

static void put_field(struct writer *writer, const struct http_field *field, http_field_writer *write_field,
                      void *argument) {
    if (!write_field)
        put(writer, field->line);
    else if (!writer->failed)
        writer->failed = !write_field(argument, field, writer->out);
}

bool http_forward_head(const struct http_request *request, const struct endpoint *to, bool absolute,
                       http_field_writer *write_field, void *argument, struct buf *out) {
    char text[ENDPOINT_TEXT_SIZE];
    const char *authority = endpoint_text(to, text);
    struct writer writer = {out, false};
    put(&writer, request->method);
    put_text(&writer, " ");
    put_target(&writer, request->path, authority, absolute);
    put_text(&writer, " ");
    put(&writer, request->version);
    put_text(&writer, "\r\n");
    if (!request->has_host) {
        put_text(&writer, "Host: ");
        put_text(&writer, authority);
        put_text(&writer, "\r\n");
    }
    struct http_field field;
    for (struct bytes rest = request->fields; http_take_field(&rest, &field);)
        if (!is_dropped(field.name, absolute)) put_field(&writer, &field, write_field, argument);
    return !writer.failed;
}
