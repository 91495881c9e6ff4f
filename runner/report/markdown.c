#include "runner/report/markdown.h"

const char *markdown_code(const char *text) {
    const char *printable = text_printable(text);
    size_t longest = 0;
    for (const char *at = printable; (at = strchr(at, '`')); at += strspn(at, "`"))
        if (strspn(at, "`") > longest) longest = strspn(at, "`");
    const char *fence = memset(mem_alloc(longest + 2, 1), '`', longest + 1);
    return text_format("%s %s %s", fence, printable, fence);
}

/* A cell ends at a bar, even inside a code span. These are tokens, unless the receipt was forged. */
static const char *cell(struct json_object *entry, const char *key) {
    const char *text = document_text(entry, key);
    return text && !text[strspn(text, "abcdefghijklmnopqrstuvwxyz_")] ? text : "?";
}

const char *markdown_heading(const struct audit *audit) {
    struct json_object *domains = document_at(audit->receipt, "body.domains");
    struct buffer out = {0};
    buffer_printf(
        &out, "### aasm: %s\n\n",
        markdown_code(text_format("%s %s", audit_text(audit, "spec.program"), audit_outcome(audit))));
    buffer_printf(&out, "Run %s on %s, with the posture **%s**.\n\n",
                  markdown_code(audit_text(audit, "run_id")), markdown_code(audit_text(audit, "backend.id")),
                  audit_posture(audit));
    buffer_printf(&out, "| Domain | State | Claim |\n|---|---|---|\n");
    EACH_JSON (entry, domains)
        buffer_printf(&out, "| %s | %s | %s |\n", cell(entry, "domain"), cell(entry, "state"),
                      cell(entry, "claim"));
    return buffer_text(&out);
}
