#include "backends/microvm/monitor.h"

#include <time.h>

static void add(strings *argv, const char *option, const char *value) {
    PUSH(argv, option);
    if (value) PUSH(argv, value);
}

static uint64_t time_stamp_counter(void) {
#ifdef __x86_64__
    return __builtin_ia32_rdtsc();
#else
    return 0;
#endif
}

struct reading {
    uint64_t ticks;
    int64_t nanoseconds;
};

/* The quickest of several, since we may be preempted between the two clocks. */
static struct reading read_clocks(void) {
    struct reading best = {0};
    uint64_t shortest = UINT64_MAX;
    for (int i = 0; i < 16; i++) {
        struct timespec now;
        const uint64_t before = time_stamp_counter();
        clock_gettime(CLOCK_MONOTONIC, &now);
        const uint64_t took = time_stamp_counter() - before;
        if (took < shortest)
            best = (struct reading){before + (shortest = took) / 2, now.tv_sec * 1000000000 + now.tv_nsec};
    }
    return best;
}

/* An emulated processor has the host's counter. On a busy host, the guest's own calibration of it would hang.
 */
static const char *emulated_clock(void) {
    const struct reading first = read_clocks();
    nanosleep(&(struct timespec){.tv_nsec = 2000000}, NULL);
    const struct reading last = read_clocks();
    return text_format(" tsc_early_khz=%.0f tsc=reliable no_timer_check",
                       1e6 * (double)(last.ticks - first.ticks) /
                           (double)(last.nanoseconds - first.nanoseconds));
}

static void add_file_systems(strings *argv, const struct machine *machine) {
    static const char *const tags[MAX_FILE_SERVERS] = {CACHED_TAG, SHARED_TAG};
    for (int i = 0; i < MAX_FILE_SERVERS; i++) {
        if (machine->has_virtiofs) {
            add(argv, "-chardev", text_format("socket,id=%s,fd=%d", tags[i], RUNTIME_FIRST_SERVER + i));
            add(argv, "-device", text_format("vhost-user-fs-device,chardev=%s,tag=%s", tags[i], tags[i]));
        } else {
            add(argv, "-fsdev",
                text_format("local,id=%s,path=" GUEST_ROOT ",security_model=none,multidevs=remap", tags[i]));
            add(argv, "-device", text_format("virtio-9p-device,fsdev=%s,mount_tag=%s", tags[i], tags[i]));
        }
    }
}

/* Emulation is no defence against speculation, so the guest is spared the cost of one. */
static strings arguments(const struct machine *machine) {
    const uintmax_t mebibytes = machine->memory_bytes >> 20;
    strings argv = text_split(
        "-nodefaults -no-user-config -display none -no-reboot -machine microvm,memory-backend=memory "
        "-sandbox on,obsolete=deny,elevateprivileges=deny,spawn=deny,resourcecontrol=deny "
        "-global virtio-mmio.force-legacy=false -chardev stdio,id=console,signal=off -serial chardev:console "
        "-device virtio-serial-device,max_ports=2 -device virtio-net-device,netdev=network",
        ' ');
    add(&argv, "-accel", machine->is_emulated ? "tcg" : "kvm");
    add(&argv, "-cpu", machine->is_emulated ? "max,la57=off" : "host");
    add(&argv, "-smp", text_format("%u", machine->processors));
    add(&argv, "-m", text_format("%juM", mebibytes));
    add(&argv, "-object", text_format("memory-backend-memfd,id=memory,size=%juM,share=on", mebibytes));
    add(&argv, "-chardev", text_format("socket,id=link,fd=%d", RUNTIME_LINK));
    add(&argv, "-device", "virtserialport,chardev=link");
    add(&argv, "-netdev", "user,id=network,net=" MACHINE_NETWORK_V4 "/24,ipv6-net=" MACHINE_NETWORK_V6 "/64");
    add_file_systems(&argv, machine);
    add(&argv, "-kernel", machine->kernel);
    add(&argv, "-initrd", machine->initramfs);
    add(&argv, "-append",
        text_format("console=ttyS0 loglevel=1 panic=-1 reboot=t cryptomgr.notests%s",
                    machine->is_emulated ? text_format(" mitigations=off%s", emulated_clock()) : ""));
    return argv;
}

const struct monitor qemu_monitor = {
    {"qemu-system-x86_64", "AASM_QEMU", NULL,
     "make deps-backends installs it, as does the package qemu-system-x86"},
    "QEMU emulator version ",
    "GPL-2.0-only",
    arguments,
};
