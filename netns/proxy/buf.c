#include "netns/proxy/buf.h"

#include <stdlib.h>
#include <string.h>

static size_t stored;

bool store_add(struct store *store, const void *data, size_t length) {
    if (!length) return true;
    if (length > MAX_STORED_BYTES - stored) return false;
    char *start = store->data ? store->data - store->consumed : NULL;
    if (start && store->consumed) store->data = memmove(start, store->data, store->length);
    stored -= store->consumed;
    store->consumed = 0;
    char *grown = realloc(start, store->length + length);
    if (!grown) return false;
    memcpy(grown + store->length, data, length);
    store->data = grown;
    store->length += length;
    stored += length;
    return true;
}

void store_consume(struct store *store, size_t length) {
    if (!length) return;
    store->data += length;
    store->consumed += length;
    store->length -= length;
    if (store->length) return;
    stored -= store->consumed;
    free(store->data - store->consumed);
    *store = (struct store){0};
}
