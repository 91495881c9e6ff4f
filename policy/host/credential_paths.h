#pragma once

/* Where credentials are commonly kept. Each stays hidden under a broader grant until a policy names it. */
extern const char *const known_credential_paths[];
