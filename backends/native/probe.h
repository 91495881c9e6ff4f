/* What aasm-native can do on this host, and for one spec. It is in parts, since a container has a proxy and a
 * cgroup already. */
#pragma once

#include "backends/linux/trial.h"

/* Offers what needs no proxy and no ceiling, and readies `trial` for the rest. False, with `unavailable` set,
 * if nothing can be launched. */
bool native_probe_launch(const struct backend *backend, enum probe probe, struct trial *trial,
                         struct capabilities *out);
/* `spec` may be NULL. */
void native_probe_egress(const struct trial *trial, const struct spec *spec);
/* Adds the limitation that mediated or denied sockets bring. native_probe_egress includes it. */
void native_limit_sockets(struct capabilities *out);
/* Last, since a limitation marks what has been offered as partial. */
void native_add_limitations(struct capabilities *out);

/* All but the network. */
void native_narrow_local(const struct spec *spec, struct capabilities *capabilities);
void native_narrow_egress(const struct spec *spec, struct capabilities *capabilities);
