/* What a spec takes away from any backend's capabilities, whatever its mechanisms. Pure. */
#pragma once

#include "backends/capabilities.h"

void narrow_alike(const struct spec *spec, struct capabilities *capabilities);
