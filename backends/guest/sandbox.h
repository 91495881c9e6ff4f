/* A guest, as the slots of struct backend. Its runtime is the program of an aasm-ns sandbox, which holds
 * every grant. */
#pragma once

#include "backends/backend.h"
#include "backends/guest/runtime.h"

/* Boots it with no program. */
MUST_USE bool guest_try(const struct backend *backend, const struct capabilities *capabilities,
                        struct error *err);

bool guest_check(const struct backend *self, const struct sandbox_request *request, struct error *err);
bool guest_create(const struct backend *self, const struct sandbox_request *request, struct sandbox **out,
                  struct error *err);
enum start_result guest_start(struct sandbox *base, struct error *err);
void guest_signal(struct sandbox *base, int signal, enum signal_target target);
void guest_set_foreground(struct sandbox *base, bool foreground);
void guest_kill(struct sandbox *base);
struct trace guest_read_trace(struct sandbox *base, struct trace_cursor *cursor);
void guest_stop(struct sandbox *base, struct rusage *usage);
void guest_destroy(struct sandbox *base);
struct exec *guest_exec(struct sandbox *base, const struct exec_request *request, struct error *err);

#define GUEST_SLOTS                                                                                          \
    .check = guest_check, .create = guest_create, .start = guest_start, .signal = guest_signal,              \
    .set_foreground = guest_set_foreground, .kill = guest_kill, .read_trace = guest_read_trace,              \
    .stop = guest_stop, .destroy = guest_destroy, .exec = guest_exec
