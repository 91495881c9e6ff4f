/* Asks a helper program one question. */
#pragma once

#include "base/error.h"
#include "base/format/codec.h"

/* The helper gets `input` in a sealed memfd as its standard input. `out` gets its output, of at most 256 MiB,
 * and
 * `*failed` whether its status was not 0. False if it could not be started. */
MUST_USE bool helper_run(const char *path, const char *const *argv, struct bytes input, struct buffer *out,
                         bool *failed, struct error *err);
