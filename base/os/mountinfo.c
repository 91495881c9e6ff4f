#include "base/os/mountinfo.h"

#include "base/fd.h"

enum { MAX_MOUNTINFO_BYTES = 64 << 20 };
enum { DEVICE_FIELD = 2, ROOT_FIELD, POINT_FIELD, LEADING_FIELDS };

/* The kernel writes a space, tab, newline or backslash as three octal digits. */
static const char *field_at(const char *at) {
    char *field = text_slice(at, (size_t)(strchrnul(at, ' ') - at)), *out = strchrnul(field, '\\');
    for (const char *in = out; *in; in++) {
        bool escape = *in == '\\' && strspn(in + 1, "01234567") >= 3;
        *out++ = (char)(escape ? (in[1] - '0') << 6 | (in[2] - '0') << 3 | (in[3] - '0') : *in);
        if (escape) in += 3;
    }
    *out = '\0';
    return field;
}

mount_table mountinfo_parse(const char *mountinfo) {
    mount_table table = {0};
    strings lines = text_split(mountinfo, '\n');
    EACH (line, &lines) {
        const char *starts[LEADING_FIELDS] = {*line}, *tail = strstr(*line, " - ");
        for (size_t i = 1; i < LEADING_FIELDS && starts[i - 1]; i++)
            if ((starts[i] = strchr(starts[i - 1], ' '))) starts[i]++;
        if (tail && starts[POINT_FIELD] && *starts[POINT_FIELD] == '/')
            PUSH(&table, (struct mount_entry){field_at(starts[DEVICE_FIELD]), field_at(starts[ROOT_FIELD]),
                                              field_at(starts[POINT_FIELD]), field_at(tail + 3)});
    }
    return table;
}

bool mountinfo_read(const char *process, mount_table *out) {
    const char *text = file_text(text_format("/proc/%s/mountinfo", process), MAX_MOUNTINFO_BYTES);
    if (text) *out = mountinfo_parse(text);
    return text;
}
