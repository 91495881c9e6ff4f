#include "policy/vocabulary.h"

#include <stddef.h>

const char *const domain_tokens[] = {DOMAINS(AS_TOKEN) NULL};
const char *const boundary_tokens[] = {BOUNDARIES(AS_TOKEN) NULL};
const char *const failure_posture_tokens[] = {FAILURE_POSTURES(AS_TOKEN) NULL};
const char *const support_tokens[] = {SUPPORT_LEVELS(AS_TOKEN) NULL};
const char *const broker_tokens[] = {"broker_required", "not_required", NULL};
const char *const baseline_tokens[] = {"none", "system", NULL};
const char *const ask_tokens[] = {"false", "true", NULL};
const char *const undoable_tokens[] = {"true", "false", NULL};
const char *const transaction_tokens[] = {"review", "commit", NULL};
const char *const cache_tokens[] = {"none", "workspace", NULL};
const char *const git_identity_tokens[] = {"none", "user", NULL};
const char *const capability_tokens[] = {
    "file_read",       "file_write",    "file_delete", "network_outbound",
    "network_inbound", "terminal_exec", "agent_spawn", NULL};
