/* aasm-native's sandbox: one with no namespaces, whose sockets the supervisor mediates. */
#pragma once

#include "backends/linux/no_namespaces/sandbox.h"
#include "backends/linux/trial.h"

/* Slots of struct backend. */
bool native_check(const struct backend *self, const struct sandbox_request *request, struct error *err);
bool native_create(const struct backend *self, const struct sandbox_request *request, struct sandbox **out,
                   struct error *err);
enum start_result native_start(struct sandbox *base, struct error *err);

/* For struct trial. */
bool native_create_trial(const struct trial *trial, const struct sandbox_request *request,
                         struct sandbox **out, struct error *err);
