/* What is read of the host: git's config, PEM files, the mount table and a Java key store. */
#include "backends/common/keystore.h"
#include "backends/linux/kernel_mounts.h"
#include "base/format/git_config.h"
#include "base/format/pem.h"
#include "tests/fuzz/common/input.h"

void fuzz(struct bytes input) {
    const char *text = text_slice(input.data, input.length);
    git_entries entries = {0};
    REQUIRE(git_config_parse(text, &entries) != GIT_CONFIG_LONG_SECTION ||
            input.length > MAX_GIT_SECTION_BYTES);
    strings blocks = {0};
    EACH (entry, &entries)
        REQUIRE(git_config_get(&entries, entry->key) || !entry->value || entries.count > 1);
    const mount_table table = mountinfo_parse(text);
    host_mounts mounts = host_mounts_of(&table);
    host_mounts_nature(&mounts, "/proc/1");
    pem_find(text, &blocks);
    REQUIRE(keystore_is_one(keystore_extend(keystore_is_one(input) ? input : (struct bytes){0}, &blocks)));
}
