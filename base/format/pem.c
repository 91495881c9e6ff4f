#include "base/format/pem.h"

#include "base/fd.h"
#include "base/format/base64.h"

#include <fcntl.h>

static const char begin[] = "-----BEGIN CERTIFICATE-----", end[] = "-----END CERTIFICATE-----";

void pem_find(const char *text, strings *out) {
    for (const char *at = text; at && (at = strstr(at, begin));) {
        const char *body = at + strlen(begin);
        at = strchrnul(body, '-');
        if (!text_after(at, end)) continue;
        struct buffer block = {0};
        buffer_add(&block, body - strlen(begin), (size_t)(at - body) + strlen(begin) + strlen(end));
        buffer_add(&block, "\n", 1);
        PUSH(out, block.data);
    }
}

bool pem_read(const char *path, strings *out) {
    SCOPED_FD fd = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    struct buffer content = {0};
    if (fd < 0 || !fd_read_all(fd, MAX_PEM_BYTES, &content)) return false;
    pem_find(buffer_text(&content), out);
    errno = EILSEQ;
    return text_from_utf8(buffer_text(&content), content.length);
}

const char *pem_problem(int errnum, const char *cure) {
    if (errnum == EILSEQ) return NOT_UTF8 ", in PEM form";
    return text_format("%s; %s", errnum == EFBIG ? "it is larger than 8 MiB" : strerror(errnum), cure);
}

struct bytes pem_decode(const char *block) {
    const char *body = block + strlen(begin);
    size_t length = strcspn(body, "-"), size = 0;
    void *der = arena_alloc(length, 1);
    return base64_decode(body, length, der, &size) ? (struct bytes){der, size} : (struct bytes){0};
}
