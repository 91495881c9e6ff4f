#include "backends/backend.h"
#include "backends/guest/runtime.h"
#include "backends/gvisor/backend.h"
#include "backends/linux/launcher.h"
#include "backends/microvm/backend.h"
#include "backends/microvm/image.h"
#include "backends/native/backend.h"
#include "backends/ns/backend.h"
#include "backends/sandlock/backend.h"
#include "backends/sandlock/program.h"
#include "cgroup/systemd.h"
#include "netns/proxy_client.h"

const struct backend *const backends[] = {&ns_backend,     &native_backend,  &sandlock_backend,
                                          &gvisor_backend, &microvm_backend, NULL};

strings backend_programs(void) {
    strings programs = {0};
    PUSH(&programs, launcher_path());
    PUSH(&programs, sandlock_launcher_path());
    PUSH(&programs, guest_relay_path());
    PUSH(&programs, guest_init_path());
    PUSH(&programs, image_maker_path());
    PUSH(&programs, proxy_client_proxy_path(false));
    PUSH(&programs, proxy_client_proxy_path(true));
    PUSH(&programs, proxy_client_setup_path());
    PUSH(&programs, systemd_helper_path());
    PUSH(&programs, trace_shim_path());
    return programs;
}
