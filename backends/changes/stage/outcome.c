#include "backends/changes/stage/outcome.h"

#include <stddef.h>

const char *const transaction_refusal_tokens[] = {TRANSACTION_REFUSALS(AS_TOKEN)};
const char *const not_transactional_tokens[] = {"network_side_effects", "database_side_effects",
                                                "paths_outside_declared_surface", "processes_and_ipc", NULL};
