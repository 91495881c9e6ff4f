/* The part of the host that every program may read, so that it can start. */
#pragma once

#include "base/place.h"

typedef VEC(struct place) places;

/* The system directories and the vetted part of /etc, as far as they exist. */
places baseline_places(void);

/* Devices that hold no state and lead nowhere. Ends with NULL. */
extern const char *const baseline_devices[];
