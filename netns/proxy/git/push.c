#include "netns/proxy/git/push.h"

#include <ctype.h>

enum { LENGTH_DIGITS = 4, SHA1_DIGITS = 40, SHA256_DIGITS = 64, MAX_REF_BYTES = 1024, SIDE_BAND_BYTES = 900 };

static const char hex[] = "0123456789abcdef", malformed[] = "the commands of its push are malformed";

/* The rules of git-check-ref-format(1) that keep a name from being read as another. */
static bool is_plain_ref(const char *ref) {
    for (const char *at = ref; *at; at++)
        if (iscntrl((unsigned char)*at) || strchr(" ~^:?*[\\", *at)) return false;
    return text_after(ref, "refs/") && strlen(ref) <= MAX_REF_BYTES && !strstr(ref, "..") &&
           !strstr(ref, "//") && !strstr(ref, "/.") && !strstr(ref, "@{") && !text_ends_with(ref, "/");
}

static void read_capabilities(const char *list, struct push *out) {
    const strings words = text_split(text_trim(list), ' ');
    out->wants_report |=
        strings_contain(&words, "report-status") || strings_contain(&words, "report-status-v2");
    out->has_side_band |= strings_contain(&words, "side-band-64k");
    if (strstr(list, "push-options"))
        out->unsupported = "push options could have the server change other branches";
}

static const char *read_command(struct bytes packet, struct push *out) {
    const char *whole = text_slice(packet.data, packet.length);
    size_t length = strlen(whole);
    if (length < packet.length) read_capabilities(whole + length + 1, out);
    const char *line = text_slice(whole, length - (length && whole[length - 1] == '\n'));
    if (text_after(line, "shallow ")) return NULL;
    if (text_equal(line, "push-cert"))
        return "it is a signed push, whose commands are not read; push with --no-signed";
    size_t digits = strspn(line, hex);
    if ((digits != SHA1_DIGITS && digits != SHA256_DIGITS) || line[digits] != ' ') return malformed;
    const char *new = line + digits + 1;
    if (strspn(new, hex) != digits || new[digits] != ' ' || !is_plain_ref(new + digits + 1)) return malformed;
    PUSH(&out->updates, (struct ref_update){new + digits + 1, strspn(new, "0") == digits});
    return NULL;
}

const char *push_parse(struct bytes body, struct push *out) {
    *out = (struct push){0};
    for (size_t at = 0; body.length - at >= LENGTH_DIGITS;) {
        const char *packet = (const char *)body.data + at, *digits = text_slice(packet, LENGTH_DIGITS);
        size_t length = strtoul(digits, NULL, 16);
        if (strspn(digits, hex) != LENGTH_DIGITS || (length && length <= LENGTH_DIGITS)) return malformed;
        out->is_whole = !length;
        if (at + length > MAX_PUSH_COMMAND_BYTES) return "the commands of its push take more than 1 MiB";
        if (out->is_whole || length > body.length - at) break;
        const char *problem =
            read_command((struct bytes){packet + LENGTH_DIGITS, length - LENGTH_DIGITS}, out);
        if (problem) return problem;
        at += length;
    }
    return NULL;
}

static void add_packet(struct buffer *out, const char *line) {
    buffer_printf(out, "%04zx%s", strlen(line) + LENGTH_DIGITS, line);
}

bool push_write_refusal(const struct push *push, const char *reason, struct buf *out) {
    struct buffer report = {0}, banded = {0};
    add_packet(&report, "unpack ok\n");
    for (size_t i = 0; i < push->updates.count; i++)
        add_packet(&report, text_format("ng %s %s\n", push->updates.items[i].ref,
                                        i ? "aasm refused this push" : reason));
    buffer_printf(&report, "0000");
    if (!push->has_side_band) return buf_add(out, report.data, report.length);
    for (size_t at = 0; at < report.length; at += SIDE_BAND_BYTES)
        add_packet(&banded, text_format("\1%.*s", SIDE_BAND_BYTES, report.data + at));
    buffer_printf(&banded, "0000");
    return buf_add(out, banded.data, banded.length);
}
