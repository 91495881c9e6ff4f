/* What a spec takes away from any backend's capabilities, whatever its mechanisms. Pure. */
#pragma once

#include "backends/capabilities.h"

void narrow_common(const struct spec *spec, struct capabilities *capabilities);
