#include "runner/report/markdown.h"

const char *markdown_code(const char *text) {
    const char *printable = text_printable(text);
    size_t longest = 0;
    for (const char *at = printable; (at = strchr(at, '`')); at += strspn(at, "`"))
        if (strspn(at, "`") > longest) longest = strspn(at, "`");
    const char *fence = memset(arena_alloc(longest + 2, 1), '`', longest + 1);
    return text_format("%s %s %s", fence, printable, fence);
}

/* A cell ends at a bar, even inside a code span. These are tokens, unless the receipt was forged. */
static const char *cell(struct json_object *entry, const char *key) {
    const char *text = tagged_text_at(entry, key);
    return text && !text[strspn(text, "abcdefghijklmnopqrstuvwxyz_")] ? text : "?";
}

const char *markdown_heading(const struct verification *verification) {
    struct json_object *domains = json_at(verification->receipt, "body.domains");
    struct buffer out = {0};
    buffer_printf(&out, "### aasm: %s\n\n",
                  markdown_code(text_format("%s %s", verification_text(verification, "spec.program"),
                                            verification_outcome(verification))));
    buffer_printf(&out, "Run %s on %s, with the posture **%s**.\n\n",
                  markdown_code(verification_text(verification, "run_id")),
                  markdown_code(verification_text(verification, "backend.id")),
                  verification_posture(verification));
    buffer_printf(&out, "| Domain | State | Claim |\n|---|---|---|\n");
    EACH_JSON (entry, domains)
        buffer_printf(&out, "| %s | %s | %s |\n", cell(entry, "domain"), cell(entry, "state"),
                      cell(entry, "claim"));
    return buffer_text(&out);
}
