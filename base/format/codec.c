#include "base/format/codec.h"

#include "base/fd.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

enum { CONTENT_SEALS = F_SEAL_WRITE | F_SEAL_GROW | F_SEAL_SHRINK };

static const char *take(struct codec *codec, size_t length) {
    const char *start = codec->input.data;
    codec->damaged |= length > codec->input.length;
    if (codec->damaged) return NULL;
    codec->input = (struct bytes){start + length, codec->input.length - length};
    return start;
}

void code_plain(struct codec *codec, void *value, size_t size) {
    const char *source = codec->output ? NULL : take(codec, size);
    if (source) memcpy(value, source, size);
    if (codec->output) buffer_add(codec->output, value, size);
}

void code_number(struct codec *codec, uint32_t *number) { code_plain(codec, number, sizeof *number); }

void code_revision(struct codec *codec, uint32_t revision) {
    uint32_t found = revision;
    code_number(codec, &found);
    codec->damaged |= found != revision;
}

void code_bytes(struct codec *codec, struct bytes *bytes) {
    uint32_t length = (uint32_t)bytes->length;
    code_number(codec, &length);
    if (codec->output)
        buffer_add(codec->output, bytes->data, length);
    else
        *bytes = (struct bytes){take(codec, length), length};
}

void code_text(struct codec *codec, const char **text) {
    const char *value = *text ? *text : "";
    struct bytes bytes = {value, strlen(value) + 1};
    code_bytes(codec, &bytes);
    if (codec->output || codec->damaged) return;
    codec->damaged = !bytes.length || strnlen(bytes.data, bytes.length) != bytes.length - 1;
    if (!codec->damaged) *text = bytes.data;
}

void *code_count(struct codec *codec, void *items, size_t *count, size_t size) {
    uint32_t number = (uint32_t)*count;
    code_number(codec, &number);
    if (codec->output) return items;
    codec->damaged |= number > codec->input.length / sizeof(uint32_t);
    *count = codec->damaged ? 0 : number;
    return arena_alloc(*count + 1, size);
}

bool codec_finish(const struct codec *codec, struct error *err) {
    if (!codec->damaged && !codec->input.length) return true;
    return error_set(err, 0,
                     "it is damaged, or comes from another version of aasm; install both from one build");
}

int bytes_seal(struct bytes bytes) {
    SCOPED_FD fd = memfd_create("aasm-plan", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (fd < 0 || !fd_write_all(fd, bytes.data, bytes.length)) return -1;
    if (fcntl(fd, F_ADD_SEALS, CONTENT_SEALS | F_SEAL_SEAL) < 0) return -1;
    return fd_take(&fd);
}

static void unmap(void *mapping) {
    const struct bytes *bytes = mapping;
    munmap((void *)bytes->data, bytes->length);
}

bool bytes_unseal(int fd, struct bytes *out, struct error *err) {
    struct stat status;
    int seals = fcntl(fd, F_GET_SEALS);
    if (seals < 0 || (seals & CONTENT_SEALS) != CONTENT_SEALS) return error_set(err, 0, "it is not sealed");
    if (fstat(fd, &status) < 0) return error_set(err, errno, "measure it");
    if (status.st_size > MAX_SEALED_BYTES) return error_set(err, 0, "it is larger than 32 MiB");
    out->length = (size_t)status.st_size;
    out->data = mmap(NULL, out->length, PROT_READ, MAP_PRIVATE | MAP_POPULATE, fd, 0);
    if (out->data == MAP_FAILED) return error_set(err, errno, "map it");
    arena_on_free(unmap, memcpy(NEW(struct bytes), out, sizeof *out));
    return true;
}
