/* Overwrites the run's secrets with asterisks in what a bound host sends. Lengths do not change. */
#pragma once

#include "netns/proxy/buf.h"

/* A shorter one would match other text by chance. */
enum { SHORTEST_MASKED = 6 };

/* From now on it is masked as it is, in base64 at any offset, percent-encoded, and with JSON's escapes. */
void mask_add_secret(const char *secret);
/* Returns whether there was one. */
bool mask_in_place(char *data, size_t length);

/* For a stream, which may be cut anywhere. Zeroed is its start. */
struct masker {
    struct buf held; /* the last word of what came, which may go on */
    bool has_masked;
    bool is_dialogue; /* the sender may await an answer at any byte, so only the start of a secret can wait */
};

MUST_USE bool masker_add(struct masker *masker, struct bytes more, struct buf *out);
/* At a place that no secret crosses. */
MUST_USE bool masker_flush(struct masker *masker, struct buf *out);
