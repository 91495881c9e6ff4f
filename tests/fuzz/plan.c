/* The launcher's plan. What decodes has to encode to the same bytes. */
#include "backends/linux/launch/plan.h"
#include "tests/fuzz/common/input.h"

void fuzz(struct bytes input) {
    struct launch_plan plan;
    struct error err;
    if (!launch_plan_decode(input, &plan, &err)) return;
    struct bytes once = launch_plan_encode(&plan);
    REQUIRE(launch_plan_decode(once, &plan, &err));
    struct bytes twice = launch_plan_encode(&plan);
    REQUIRE(once.length == twice.length && memcmp(once.data, twice.data, once.length) == 0);
}
