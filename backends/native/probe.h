/* What aasm-native can do on this host, and for one spec. */
#pragma once

#include "backends/backend.h"

void native_discover(enum probe probe, const struct spec *spec, struct capabilities *out);
void native_narrow(const struct spec *spec, struct capabilities *capabilities);
