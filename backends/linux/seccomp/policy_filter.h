/* The filter that a policy's own lists of system calls make, and the names of the calls. */
#pragma once

#include "backends/negotiate.h"
#include "base/format/codec.h"

/* What loading a program needs. It is joined to every allow list, and has none of the fifteen calls that
 * Agent Assembly's policies can name. */
extern const char *const startup_calls[];

/* Withholds the policy's lists where they would leave no program able to start. */
void policy_filter_narrow(const struct spec *spec, struct capabilities *capabilities);
/* BPF that answers EPERM. It is empty if the policy has no lists. */
MUST_USE bool policy_filter_compile(const struct spec *spec, const struct plan *plan, struct bytes *out,
                                    struct error *err);

const char *syscall_name(int number);
