/* The launcher's plan. What decodes has to encode to the bytes that it came from. */
#include "backends/linux/launch/plan.h"
#include "tests/fuzz/common/input.h"

void fuzz(struct bytes input) {
    struct launch_plan plan;
    struct error err;
    if (!launch_plan_decode(input, &plan, &err)) return;
    struct bytes again = launch_plan_encode(&plan);
    REQUIRE(again.length == input.length && memcmp(again.data, input.data, input.length) == 0);
}
