#include "oci/guest/kept_capabilities.h"

#include "backends/linux/seccomp/credentials.h"

/* Landlock, seccomp and the mediators decide without regard to these. Any other is dropped, and so is each
 * one that a later kernel adds. */
#define HARMLESS(name)                                                                                       \
    { name, #name }
static const struct {
    int number;
    const char *name;
} harmless[] = {
    HARMLESS(CAP_CHOWN),    HARMLESS(CAP_DAC_OVERRIDE), HARMLESS(CAP_FOWNER),
    HARMLESS(CAP_FSETID),   HARMLESS(CAP_KILL),         HARMLESS(CAP_SETGID),
    HARMLESS(CAP_SETUID),   HARMLESS(CAP_SETPCAP),      HARMLESS(CAP_NET_BIND_SERVICE),
    HARMLESS(CAP_IPC_LOCK), HARMLESS(CAP_IPC_OWNER),
};

uint64_t kept_capabilities_find(void) {
    struct credentials own;
    uint64_t allowed = 0;
    for (size_t i = 0; i < COUNT(harmless); i++) allowed |= CAPABILITY_BIT(harmless[i].number);
    return credentials_own(&own) ? own.permitted & allowed : 0;
}

void kept_capabilities_declare(uint64_t kept, struct capabilities *capabilities) {
    strings names = {0};
    for (size_t i = 0; i < COUNT(harmless); i++)
        if (kept & CAPABILITY_BIT(harmless[i].number)) PUSH(&names, harmless[i].name);
    if (names.count)
        capabilities_limit(
            capabilities, DOMAIN_CREDENTIAL,
            text_format("of the container's capabilities, the program keeps %s", strings_join(&names, ", ")));
}
