#include "backends/microvm/backend.h"

#include "backends/common/ceilings.h"
#include "backends/guest/probe.h"
#include "backends/guest/sandbox.h"
#include "backends/microvm/image.h"
#include "backends/microvm/monitor.h"
#include "base/fd.h"
#include "base/os/remove.h"
#include "base/path.h"
#include "policy/host/host_env.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/random.h>

#define KVM_DEVICE "/dev/kvm"
#define EMULATION_CURE "--vm-emulate runs it slowly, with no hardware isolation"

enum { KVM_BOOT_SECONDS = 10, EMULATED_BOOT_SECONDS = 300, ENTROPY_BYTES = 64 };
/* In MiB. The first is what the monitor and the file servers need beside the guest's memory. */
enum { MONITOR_MEMORY = 192, LEAST_MEMORY = 192, MOST_EMULATED_MEMORY = 2048 };

struct microvm {
    struct guest_runtime runtime;
    const struct monitor *monitor;
    const char *program, *virtiofsd; /* the second is NULL for 9p */
    struct guest_kernel kernel;
    const char *cache;
    bool is_emulated;
};

static const struct external_program virtiofsd = {"virtiofsd", "AASM_VIRTIOFSD", "/usr/libexec/virtiofsd",
                                                  ""};

/* The host backs only the pages that the guest touches. */
static uint64_t memory_of(const struct microvm *vm, const struct ceilings *ceilings) {
    uint64_t mebibytes = (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)getpagesize() >> 21;
    if (vm->is_emulated && mebibytes > MOST_EMULATED_MEMORY) mebibytes = MOST_EMULATED_MEMORY;
    const uint64_t ceiling = ceilings->group.memory_bytes >> 20;
    if (ceiling && ceiling - MONITOR_MEMORY < 2 * mebibytes) mebibytes = ceiling - MONITOR_MEMORY;
    return mebibytes << 20;
}

static unsigned processors_of(const struct microvm *vm) {
    cpu_set_t allowed;
    return vm->is_emulated || sched_getaffinity(0, sizeof allowed, &allowed) < 0
               ? 1
               : (unsigned)CPU_COUNT(&allowed);
}

/* It needs no sandbox of its own, and could make none. */
static void add_file_server(struct guest_launch *launch, const char *program, const char *cache) {
    struct runtime_command command = {0};
    const strings options = text_split(
        text_format("--shared-dir=" GUEST_ROOT
                    " --fd=%d --sandbox=none --inode-file-handles=never --log-level=error --cache=%s",
                    SERVER_LISTENER, cache),
        ' ');
    PUSH(&command.argv, program);
    EACH (option, &options) PUSH(&command.argv, *option);
    PUSH(&launch->runtime.file_servers, command);
}

static void plan_file_system(const struct microvm *vm, struct guest_launch *launch) {
    struct guest_setup *setup = &launch->setup;
    const uint64_t bytes = launch->ceilings->tmp_bytes;
    setup->file_system = vm->kernel.file_system;
    setup->tmpfs_options = bytes ? text_format("size=%ju", (uintmax_t)bytes) : "";
    if (vm->virtiofsd) {
        const char *program = guest_add_program(launch, vm->virtiofsd);
        add_file_server(launch, program, "always");
        add_file_server(launch, program, "auto");
    } else {
        setup->cached_options = "trans=virtio,version=9p2000.L,msize=512000,access=any,cache=loose";
        setup->shared_options = "trans=virtio,version=9p2000.L,msize=512000,access=any,cache=mmap";
    }
}

static bool plan(const struct guest_runtime *self, struct guest_launch *launch, struct error *err) {
    const struct microvm *vm = CONTAINER_OF(self, const struct microvm, runtime);
    const char *image = image_prepare(&vm->kernel, vm->cache, err);
    void *entropy = arena_alloc(ENTROPY_BYTES, 1);
    if (!image) return false;
    if (getrandom(entropy, ENTROPY_BYTES, 0) != ENTROPY_BYTES) return error_set(err, errno, "getrandom");
    launch->setup.entropy = (struct bytes){entropy, ENTROPY_BYTES};
    if (!vm->is_emulated) guest_add_device(launch, KVM_DEVICE);
    plan_file_system(vm, launch);
    const strings arguments = vm->monitor->arguments(&(struct machine){
        guest_add_file(launch, "vmlinux", path_join(image, "vmlinux")),
        guest_add_file(launch, "initramfs", path_join(image, "initramfs")), memory_of(vm, launch->ceilings),
        processors_of(vm), vm->is_emulated, vm->virtiofsd != NULL});
    PUSH(&launch->runtime.monitor.argv, guest_add_program(launch, vm->program));
    EACH (argument, &arguments) PUSH(&launch->runtime.monitor.argv, *argument);
    return true;
}

/* QEMU's older virtiofsd answers otherwise, and needs capabilities. A transaction renames a directory by
 * copying it, and virtiofsd would keep the old inode, where 9p goes by names. */
static bool find_parts(struct microvm *vm, const struct spec *spec, struct capabilities *out) {
    const char *named = getenv(virtiofsd.variable), *problem = NULL;
    vm->program = external_program_find(&vm->monitor->program, spec, &out->unavailable);
    if (!vm->program) return false;
    vm->virtiofsd =
        spec && spec->files.recording.stage ? NULL : external_program_find(&virtiofsd, spec, &problem);
    if (vm->virtiofsd && !external_program_version(vm->virtiofsd, "virtiofsd 1."))
        problem = text_format("%s does not answer --version as virtiofsd 1.x does; correct or unset $%s",
                              vm->virtiofsd, virtiofsd.variable);
    if (problem && named && *named) return out->unavailable = problem, false;
    if (!vm->virtiofsd || problem || guest_kernel_find(spec, "virtiofs", &vm->kernel)) {
        vm->virtiofsd = NULL;
        out->unavailable = guest_kernel_find(spec, "9p", &vm->kernel);
    }
    const char *version =
        out->unavailable ? NULL : external_program_version(vm->program, vm->monitor->version_opening);
    if (!version && !out->unavailable)
        out->unavailable =
            text_format("%s does not answer --version as %s does", vm->program, vm->monitor->program.name);
    if (!version) return false;
    out->provenance = (struct provenance){version, vm->program, .license = vm->monitor->license};
    PUSH(&out->facts, (struct fact){"program", vm->program});
    PUSH(&out->facts, (struct fact){"version", version});
    PUSH(&out->facts, (struct fact){"kernel", path_join(vm->kernel.root,
                                                        text_format("boot/vmlinuz-%s", vm->kernel.release))});
    PUSH(&out->facts, (struct fact){"file_system", vm->kernel.file_system});
    return true;
}

/* NULL if it may work. Only a boot shows that it does. */
static const char *kvm_obstacle(void) {
    SCOPED_FD device = open(KVM_DEVICE, O_RDWR | O_CLOEXEC);
    return device >= 0 ? NULL
           : errno == EACCES
               ? "you may not open " KVM_DEVICE "; join the group kvm"
               : text_format(KVM_DEVICE " cannot be opened (%s); turn on hardware virtualisation",
                             strerror(errno));
}

static bool try_accelerator(const struct backend *self, enum probe probe, struct microvm *vm,
                            bool is_emulated, struct capabilities *out, struct error *err) {
    vm->is_emulated = is_emulated;
    vm->runtime.boot_seconds = is_emulated ? EMULATED_BOOT_SECONDS : KVM_BOOT_SECONDS;
    if (!guest_probe_runtime(self, probe, &vm->runtime, out, err)) return false;
    out->provenance.conformant = is_emulated;
    PUSH(&out->facts, (struct fact){"accelerator", is_emulated ? "tcg" : "kvm"});
    capabilities_limit(out, DOMAIN_SYSCALL,
                       is_emulated
                           ? "the machine is emulated, so there is no hardware isolation: QEMU does not "
                             "support TCG as a security boundary"
                           : "the use of KVM is experimental: it has not been through the conformance suite");
    return true;
}

/* A probe with no state directory keeps no image. */
static void choose_accelerator(const struct backend *self, enum probe probe, const struct spec *spec,
                               struct microvm *vm, const char *obstacle, struct capabilities *out) {
    const char *state = spec ? spec->files.host_env->state : NULL,
               *temporary = state || spec ? NULL : mkdtemp(text_format("/tmp/aasm-vm-XXXXXX"));
    struct error err;
    vm->cache = state ? path_join(state, "vm") : temporary;
    if (!vm->cache) {
        out->unavailable = "it keeps its initramfs in the state directory; set HOME or AASM_STATE_DIR";
        return;
    }
    if (!obstacle && !try_accelerator(self, probe, vm, false, out, &err))
        obstacle = text_format("with KVM, %s", err.text);
    if (obstacle && !(spec && spec->invocation.vm_emulate))
        out->unavailable = text_format("%s. " EMULATION_CURE, obstacle);
    else if (obstacle && !try_accelerator(self, probe, vm, true, out, &err))
        out->unavailable = text_format("%s", err.text);
    if (temporary) remove_tree(AT_FDCWD, temporary);
}

static void probe(const struct backend *self, enum probe probe, const struct spec *spec,
                  struct capabilities *out) {
    struct microvm *vm = NEW(struct microvm);
    *vm = (struct microvm){{"the virtual machine", FILE_SERVER_PLAIN, .is_machine = true, .plan = plan},
                           .monitor = &qemu_monitor};
    /* QEMU's user networking drops a connection that ends in EHOSTUNREACH, and does not tell the guest. */
    out->resets_unreachable = true;
#ifndef __x86_64__
    out->unavailable = "it is built only for x86_64";
#endif
    if (!out->unavailable && find_parts(vm, spec, out) && guest_probe(probe, spec, out))
        choose_accelerator(self, probe, spec, vm, kvm_obstacle(), out);
}

static void narrow(const struct backend *self, const struct spec *spec, struct capabilities *capabilities) {
    const struct requirement *memory = spec_requirement(spec, CONTROL_MEMORY);
    (void)self;
    guest_narrow(spec, capabilities);
    if (memory && memory->limit >> 20 < MONITOR_MEMORY + LEAST_MEMORY)
        capabilities_withhold(
            capabilities, CONTROL_MEMORY,
            text_format("a virtual machine needs at least %dM", MONITOR_MEMORY + LEAST_MEMORY));
    else if (memory)
        notes_add(
            &capabilities->limitations, DOMAIN_RESOURCE,
            "the guest has %dM less than max_memory_bytes, and nothing records that its own kernel ran out",
            MONITOR_MEMORY);
    if (spec->invocation.account.uid == 0)
        capabilities_withhold(capabilities, CONTROL_PIDS, "RLIMIT_NPROC does not bind root, so pass --user");
}

const struct backend microvm_backend = {
    .id = "microvm",
    .provenance = {"unknown", "qemu-system-x86_64", .license = "GPL-2.0-only"},
    .boundary = BOUNDARY_GUEST_KERNEL,
    .probe = probe,
    .narrow = narrow,
    GUEST_SLOTS,
};
