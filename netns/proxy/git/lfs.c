#include "netns/proxy/git/lfs.h"

#include "base/format/json_read.h"

#include <json-c/json.h>
#include <strings.h>

/* json_parse refuses a duplicate key. Go's parser also matches keys in any case. */
const char *lfs_operation(struct bytes body) {
    struct error err;
    struct json_object *batch = body.length <= MAX_LFS_BATCH_BYTES && body.length
                                    ? json_parse(text_slice(body.data, body.length), body.length, &err)
                                    : NULL;
    if (!batch) return NULL;
    json_keep(batch);
    json_object_object_foreach(batch, key, value) {
        (void)value;
        if (strcasecmp(key, "operation") == 0 && !text_equal(key, "operation")) return NULL;
    }
    return json_text_at(batch, "operation");
}
