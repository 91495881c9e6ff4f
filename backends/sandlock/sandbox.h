/* The sandlock backend's sandbox: one with no namespaces, whose init runs as Sandlock's command. */
#pragma once

#include "backends/linux/no_namespaces/sandbox.h"
#include "backends/linux/trial.h"

/* Slots of struct backend. */
bool sandlock_check(const struct backend *self, const struct sandbox_request *request, struct error *err);
bool sandlock_create(const struct backend *self, const struct sandbox_request *request, struct sandbox **out,
                     struct error *err);

/* For struct trial. */
bool sandlock_create_trial(const struct trial *trial, const struct sandbox_request *request,
                           struct sandbox **out, struct error *err);
