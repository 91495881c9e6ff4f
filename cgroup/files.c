#include "cgroup/files.h"

#include "base/fd.h"
#include "base/number.h"

#include <fcntl.h>

const char *const controller_tokens[] = {CONTROLLERS(AS_TOKEN) NULL};

bool group_file_read(int group, const char *name, char out[GROUP_FILE_BYTES]) {
    SCOPED_FD fd = openat(group, name, O_RDONLY | O_CLOEXEC);
    ssize_t got = fd < 0 ? -1 : TEMP_FAILURE_RETRY(read(fd, out, GROUP_FILE_BYTES - 1));
    out[got < 0 ? 0 : got] = '\0';
    return got >= 0;
}

bool group_file_write(int group, const char *name, const char *text) {
    SCOPED_FD fd = openat(group, name, O_WRONLY | O_CLOEXEC);
    return fd >= 0 && fd_write_all(fd, text, strlen(text));
}

bool group_file_number(int group, const char *name, const char *key, uint64_t *out) {
    char text[GROUP_FILE_BYTES], *rest = text;
    if (!group_file_read(group, name, text)) return false;
    const char *word = strsep(&rest, " \n");
    while (key && word && !text_equal(word, key)) word = strsep(&rest, " \n");
    if (key) word = strsep(&rest, " \n");
    errno = ENODATA;
    return word && number_parse(word, UINT64_MAX, out);
}

unsigned group_file_controllers(int group, const char *name) {
    char text[GROUP_FILE_BYTES], *rest = text;
    unsigned found = 0;
    if (!group_file_read(group, name, text)) return 0;
    for (const char *word; (word = strsep(&rest, " \n"));) {
        int controller = words_find(controller_tokens, word);
        if (controller >= 0) found |= controller_bit((enum controller)controller);
    }
    return found;
}

static uint64_t limit_in(int group, const char *name) {
    uint64_t value = 0;
    return group_file_number(group, name, NULL, &value) ? value : 0;
}

struct group_limits group_file_limits(int group, bool up) {
    char text[GROUP_FILE_BYTES], *rest = NULL;
    uint64_t quota = group_file_read(group, "cpu.max", text) ? strtoull(text, &rest, 10) : 0,
             period = quota ? strtoull(rest, NULL, 10) : 0;
    return (struct group_limits){limit_in(group, "memory.max"), limit_in(group, "pids.max"),
                                 period ? (quota * 1000 + (up ? period - 1 : 0)) / period : 0};
}
