/* Build-time tool. Compiles the built-in filters, which libseccomp would take milliseconds to do at each
 * start.
 *
 *   generate filters   the filters, as C arrays
 *   generate table     every system call's name and number
 *   generate allowed   the names on the built-in list
 */
#include "backends/linux/seccomp/lists.h"
#include "base/macros.h"
#include "base/text.h"

#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/netlink.h>
#include <sched.h>
#include <seccomp.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

enum { MAX_CALL_NUMBER = 1024, NEW_TIME_NAMESPACE = 0x80 };

/* Masked, because the kernel ignores the upper half of an int argument and so must the filter. */
#define HAS_BITS(index, bits) SCMP_CMP(index, SCMP_CMP_MASKED_EQ, bits, bits)
#define EQUALS(index, value) SCMP_CMP(index, SCMP_CMP_MASKED_EQ, 0xffffffffU, value)

struct program {
    struct sock_filter code[BPF_MAXINSNS];
    size_t length;
};

/* Negative if this architecture has no such call. */
static int number_of(const char *name) {
    for (size_t i = 0; i < COUNT(recent_calls); i++)
        if (text_equal(recent_calls[i].name, name)) return recent_calls[i].number;
    int number = seccomp_syscall_resolve_name(name);
    if (number == __NR_SCMP_ERROR) errx(1, "unknown system call %s", name);
    return number;
}

static void add(scmp_filter_ctx filter, uint32_t action, const char *name, unsigned count,
                const struct scmp_arg_cmp *tests) {
    int number = number_of(name);
    int result = number < 0 ? 0 : seccomp_rule_add_array(filter, action, number, count, tests);
    if (result < 0) errx(1, "rule for %s: %s", name, strerror(-result));
}

static void refuse_if(scmp_filter_ctx filter, const char *name, struct scmp_arg_cmp test) {
    add(filter, SCMP_ACT_NOTIFY, name, 1, &test);
}

static void guard_namespaces(scmp_filter_ctx filter) {
    static const unsigned flags[] = {CLONE_NEWUSER, CLONE_NEWNS,  CLONE_NEWPID,   CLONE_NEWNET,
                                     CLONE_NEWIPC,  CLONE_NEWUTS, CLONE_NEWCGROUP};
    for (size_t i = 0; i < COUNT(flags); i++) {
        refuse_if(filter, "clone", HAS_BITS(0, flags[i]));
        refuse_if(filter, "unshare", HAS_BITS(0, flags[i]));
    }
    refuse_if(filter, "unshare", HAS_BITS(0, NEW_TIME_NAMESPACE));
}

static void guard_set_id(scmp_filter_ctx filter, unsigned bit) {
    static const struct {
        const char *name;
        unsigned mode_at;
    } setters[] = {{"chmod", 1}, {"fchmod", 1}, {"fchmodat", 2}, {"fchmodat2", 2},
                   {"creat", 1}, {"mknod", 1},  {"mknodat", 2}},
      openers[] = {{"open", 2}, {"openat", 3}};
    /* Without one of these flags the mode argument is whatever the register held. */
    static const unsigned creating[] = {O_CREAT, O_TMPFILE & ~O_DIRECTORY};
    for (size_t i = 0; i < COUNT(setters); i++)
        refuse_if(filter, setters[i].name, HAS_BITS(setters[i].mode_at, bit));
    for (size_t i = 0; i < COUNT(openers); i++)
        for (size_t j = 0; j < COUNT(creating); j++) {
            struct scmp_arg_cmp tests[] = {HAS_BITS(openers[i].mode_at - 1, creating[j]),
                                           HAS_BITS(openers[i].mode_at, bit)};
            add(filter, SCMP_ACT_NOTIFY, openers[i].name, COUNT(tests), tests);
        }
}

/* Answered as a kernel that lacks them would, since programs probe for families and move on. */
static void guard_sockets(scmp_filter_ctx filter) {
    const uint32_t no_family = SCMP_ACT_ERRNO(EAFNOSUPPORT), no_protocol = SCMP_ACT_ERRNO(EPROTONOSUPPORT);
    for (unsigned family = 0; family < AF_NETLINK; family++)
        if (family != AF_UNIX && family != AF_INET && family != AF_INET6)
            add(filter, no_family, "socket", 1, &EQUALS(0, family));
    add(filter, no_family, "socket", 1, &SCMP_CMP(0, SCMP_CMP_GT, AF_NETLINK, 0));
    add(filter, no_family, "socketpair", 1, &SCMP_CMP(0, SCMP_CMP_NE, AF_UNIX, 0));
    struct scmp_arg_cmp other_netlink[] = {EQUALS(0, AF_NETLINK), SCMP_CMP(2, SCMP_CMP_NE, NETLINK_ROUTE, 0)};
    add(filter, no_protocol, "socket", COUNT(other_netlink), other_netlink);
}

static void append(struct program *program, scmp_filter_ctx filter) {
    int fd = memfd_create("filter", MFD_CLOEXEC);
    if (fd < 0 || seccomp_export_bpf(filter, fd) < 0) errx(1, "cannot export a filter");
    size_t room = (BPF_MAXINSNS - program->length) * sizeof program->code[0];
    ssize_t size = pread(fd, program->code + program->length, room, 0);
    if (size <= 0 || (size_t)size == room) errx(1, "a filter does not fit");
    program->length += (size_t)size / sizeof program->code[0];
    close(fd);
    seccomp_release(filter);
}

static scmp_filter_ctx guards(bool processes) {
    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ALLOW);
    if (!filter || seccomp_attr_set(filter, SCMP_FLTATR_ACT_BADARCH, SCMP_ACT_KILL_PROCESS) < 0)
        errx(1, "cannot start a filter");
    guard_namespaces(filter);
    guard_set_id(filter, S_ISUID);
    guard_set_id(filter, S_ISGID);
    guard_sockets(filter);
    refuse_if(filter, "ioctl", EQUALS(1, TIOCSTI));
    refuse_if(filter, "ioctl", EQUALS(1, TIOCLINUX));
    refuse_if(filter, "ioctl", EQUALS(1, TIOCSETD));
    if (!processes) {
        add(filter, SCMP_ACT_NOTIFY, "fork", 0, NULL);
        add(filter, SCMP_ACT_NOTIFY, "vfork", 0, NULL);
        refuse_if(filter, "clone", SCMP_CMP(0, SCMP_CMP_MASKED_EQ, CLONE_THREAD, 0));
    }
    return filter;
}

static void emit(struct program *program, struct sock_filter step) {
    if (program->length == BPF_MAXINSNS) errx(1, "a filter does not fit");
    program->code[program->length++] = step;
}

static void assign(uint32_t *actions, const char *names, uint32_t action) {
    strings list = text_split(names, ' ');
    EACH (name, &list)
        if (number_of(*name) >= 0) actions[number_of(*name)] = action;
}

/* A binary search over `count` runs of call numbers, each of which has one action. */
static void emit_search(struct program *program, const uint32_t *actions, const uint32_t *starts,
                        size_t count) {
    if (count == 1) {
        emit(program, (struct sock_filter)BPF_STMT(BPF_RET | BPF_K, actions[*starts]));
        return;
    }
    size_t lower = count / 2, lower_length = 2 * lower - 1;
    if (lower_length > UINT8_MAX) errx(1, "a jump does not fit");
    emit(program,
         (struct sock_filter)BPF_JUMP(BPF_JMP | BPF_JGE | BPF_K, starts[lower], (uint8_t)lower_length, 0));
    emit_search(program, actions, starts, lower);
    emit_search(program, actions, starts + lower, count - lower);
}

/* libseccomp would test each number alone. That is four times the code, which the kernel compiles at each
 * start. */
static void append_allowlist(struct program *program) {
    uint32_t actions[MAX_CALL_NUMBER];
    VEC(uint32_t) starts = {0};
    for (size_t i = 0; i < COUNT(actions); i++) actions[i] = SCMP_ACT_ERRNO(ENOSYS);
    assign(actions, allowed_calls, SCMP_ACT_ALLOW);
    assign(actions, refused_calls, SCMP_ACT_NOTIFY);
    for (uint32_t number = 0; number < COUNT(actions); number++)
        if (!number || actions[number] != actions[number - 1]) PUSH(&starts, number);
    emit(program, (struct sock_filter)BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)));
    emit_search(program, actions, starts.items, starts.count);
}

/* The guards check the architecture and the arguments. What they allow goes on to the allowlist. */
static void print_filter(const char *name, bool processes) {
    struct program *program = NEW(struct program);
    append(program, guards(processes));
    for (size_t i = 0; i < program->length; i++)
        if (program->code[i].code == (BPF_RET | BPF_K) && program->code[i].k == SCMP_ACT_ALLOW)
            program->code[i] =
                (struct sock_filter)BPF_STMT(BPF_JMP | BPF_JA, (uint32_t)(program->length - i - 1));
    append_allowlist(program);
    printf("static const struct sock_filter %s[] = {\n", name);
    for (const struct sock_filter *step = program->code; step < program->code + program->length; step++)
        printf("    {%#x, %u, %u, %#x},\n", step->code, step->jt, step->jf, step->k);
    puts("};");
}

/* With the names of other architectures too, so that one policy serves them all. */
static void print_table(void) {
    static const uint32_t architectures[] = {SCMP_ARCH_NATIVE,  SCMP_ARCH_X86_64, SCMP_ARCH_X86,
                                             SCMP_ARCH_AARCH64, SCMP_ARCH_ARM,    SCMP_ARCH_PPC64LE,
                                             SCMP_ARCH_S390X,   SCMP_ARCH_RISCV64};
    strings names = {0};
    for (size_t i = 0; i < COUNT(recent_calls); i++) PUSH(&names, recent_calls[i].name);
    for (size_t i = 0; i < COUNT(architectures); i++)
        for (int number = 0; number < MAX_CALL_NUMBER; number++) {
            char *name = seccomp_syscall_resolve_num_arch(architectures[i], number);
            if (name) PUSH(&names, text_slice(name, strlen(name)));
            free(name);
        }
    strings_sort_unique(&names);
    EACH (name, &names) printf("SYSCALL(\"%s\", %d)\n", *name, number_of(*name) < 0 ? -1 : number_of(*name));
}

int main(int argc, char **argv) {
    /* Otherwise libseccomp asks the build machine's kernel which actions it may use. */
    if (argc != 2 || seccomp_api_set(6) < 0) errx(1, "usage: generate filters|table|allowed");
    if (text_equal(argv[1], "filters")) {
        print_filter("built_in_filter", true);
        print_filter("single_process_filter", false);
    } else if (text_equal(argv[1], "table")) {
        print_table();
    } else {
        strings names = text_split(allowed_calls, ' ');
        EACH (name, &names) printf("\"%s\",\n", *name);
    }
    return fflush(stdout) != 0;
}
