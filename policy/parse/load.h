/* Finds policy files and profiles, and reads each with everything that it includes. */
#pragma once

#include "policy/document.h"

enum { MAX_INCLUDE_DEPTH = 8, MAX_POLICY_FILES = 256 };

struct loader {
    const char *home, *cwd; /* `home` may be NULL */
    struct diagnostics *found;
    size_t files;
    strings used; /* the absolute path of every file and directory that was read */
};

/* A file is one document, and a directory one for each YAML file in it, in order of name. */
void load_path(struct loader *loader, const char *path, enum author author, documents *out);
/* /etc/aasm/policy.yaml and /etc/aasm/policies/, where they exist. */
void load_system(struct loader *loader, documents *out);
/* The first of $AA_POLICY, ~/.aasm/policy.yaml and ~/.aasm/policies/. */
void load_default(struct loader *loader, const char *from_environment, documents *out);
/* A profile is built in, or else NAME.yaml in /etc/aasm/profiles or ~/.aasm/profiles. */
bool load_has_profile(const char *home, const char *name);
/* Merges a profile into `into`. An unknown name is reported at `included_from`. */
void load_profile(struct loader *loader, const char *name, const struct origin *included_from,
                  struct document *into);
/* A built-in profile that grants nothing but hosts, this one among them; or NULL. */
const char *load_profile_for_host(const char *host);
