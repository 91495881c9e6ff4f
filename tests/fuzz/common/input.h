/* What every fuzz target shares. Each defines `fuzz`. */
#pragma once

#include "base/format/codec.h"

/* Memory from base/arena.h, and kept JSON, are released afterwards. */
void fuzz(struct bytes input);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* A file in memory that holds it, and its path. The next call replaces it. */
int input_file(struct bytes input);
const char *input_path(struct bytes input);

#define REQUIRE(condition) ((condition) ? (void)0 : abort())
