/* Build-time tool. Compiles table.h with libseccomp, which would take milliseconds at each start.
 *
 *   generate filters   each group's code and the rules for dispatch, as C arrays
 *   generate table     every system call's name and number
 *   generate allowed   the names on the built-in list
 */
#include "backends/linux/seccomp/table.h"
#include "base/text.h"

#include <err.h>
#include <linux/filter.h>
#include <seccomp.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

enum { MAX_CALL_NUMBER = 1024, BINARY_TREE = 2 };

/* libseccomp has no action for "go on". So two unused actions stand in, and become jumps. */
#define TO_NEXT_LAYER SCMP_ACT_TRAP
#define TO_NEXT_GROUP SCMP_ACT_LOG

typedef VEC(struct call_rule) call_rules;
typedef VEC(struct sock_filter) program;

/* Negative if this architecture has no such call. */
static int number_of(const char *name) {
    for (size_t i = 0; i < COUNT(recent_calls); i++)
        if (text_equal(recent_calls[i].name, name)) return recent_calls[i].number;
    int number = seccomp_syscall_resolve_name(name);
    if (number == __NR_SCMP_ERROR) errx(1, "unknown system call %s", name);
    return number;
}

static call_rules rules_of(enum rule_group group) {
    call_rules rules = {0};
    for (const struct table_row *row = table; row < table + COUNT(table); row++) {
        strings names = text_split(row->group == group ? row->calls : "", ' ');
        EACH (name, &names) {
            struct call_rule rule = {number_of(*name), group, row->action, row->value, {{0}}};
            memcpy(rule.tests, row->tests, sizeof rule.tests);
            if (rule.call >= 0) PUSH(&rules, rule);
        }
    }
    return rules;
}

/* When it loads a filter, the kernel runs it for every call's number, to cache the results. So most calls are
 * decided at once, and only those that another group names go through the groups. */
static call_rules compiled_rules_of(enum rule_group group) {
    bool is_named[MAX_CALL_NUMBER] = {0};
    call_rules rules = {0};
    if (group != RULES_SHORTCUT && group != RULES_ALLOWLIST) return rules_of(group);
    for (enum rule_group other = RULES_SHORTCUT + 1; other < RULES_ALLOWLIST; other++) {
        const call_rules naming = rules_of(other);
        EACH (rule, &naming) is_named[rule->call] = true;
    }
    const call_rules listed = rules_of(RULES_ALLOWLIST);
    EACH (rule, &listed)
        if (is_named[rule->call] == (group == RULES_ALLOWLIST)) PUSH(&rules, *rule);
    for (int call = 0; group == RULES_SHORTCUT && call < MAX_CALL_NUMBER; call++)
        if (is_named[call]) PUSH(&rules, (struct call_rule){call, RULES_SHORTCUT, RULE_PASS, 0, {{0}}});
    return rules;
}

static uint32_t seccomp_action(const struct call_rule *rule, uint32_t notify) {
    if (rule->action == RULE_PASS) return rule->group == RULES_ALLOWLIST ? SCMP_ACT_ALLOW : TO_NEXT_GROUP;
    return rule->action == RULE_ERRNO ? SCMP_ACT_ERRNO(rule->value) : notify;
}

/* libseccomp does not order the rules of a filter. So a rule goes in a later layer, which is a filter of its
 * own, than every earlier rule that gives its call another action. */
static unsigned layer_of(const call_rules *rules, const struct call_rule *rule, uint32_t notify) {
    unsigned layer = 0;
    for (const struct call_rule *earlier = rules->items; earlier < rule; earlier++) {
        if (earlier->call != rule->call) continue;
        unsigned least = layer_of(rules, earlier, notify) +
                         (seccomp_action(earlier, notify) != seccomp_action(rule, notify));
        if (least > layer) layer = least;
    }
    return layer;
}

static void add_rule(scmp_filter_ctx filter, const struct call_rule *rule, uint32_t notify) {
    struct scmp_arg_cmp tests[MAX_ARGUMENT_TESTS];
    unsigned count = 0;
    for (const struct argument_test *test = rule->tests; count < COUNT(tests) && test->mask; test++)
        tests[count++] = SCMP_CMP(test->index, SCMP_CMP_MASKED_EQ, test->mask, test->value);
    int result = seccomp_rule_add_array(filter, seccomp_action(rule, notify), rule->call, count, tests);
    if (result < 0) errx(1, "rule for system call %d: %s", rule->call, strerror(-result));
}

static void append_filter(program *out, scmp_filter_ctx filter) {
    struct sock_filter step;
    int fd = memfd_create("filter", MFD_CLOEXEC);
    if (fd < 0 || seccomp_export_bpf(filter, fd) < 0 || lseek(fd, 0, SEEK_SET) < 0)
        errx(1, "cannot export a filter");
    while (read(fd, &step, sizeof step) == sizeof step) PUSH(out, step);
    close(fd);
}

static void jump_to_end_instead(program *code, uint32_t action) {
    for (size_t i = 0; i < code->count; i++)
        if (code->items[i].code == (BPF_RET | BPF_K) && code->items[i].k == action)
            code->items[i] = (struct sock_filter)BPF_STMT(BPF_JMP | BPF_JA, (uint32_t)(code->count - i - 1));
}

/* False if the layer has no rules. */
static bool append_layer(program *out, const call_rules *rules, unsigned layer, uint32_t notify) {
    bool is_closed = rules->items->group == RULES_ALLOWLIST, any = false;
    scmp_filter_ctx filter = seccomp_init(is_closed ? SCMP_ACT_ERRNO(ENOSYS) : TO_NEXT_LAYER);
    /* The file mediator says why, and then kills the caller. */
    uint32_t foreign = notify == SCMP_ACT_NOTIFY ? notify : SCMP_ACT_KILL_PROCESS;
    if (!filter || seccomp_attr_set(filter, SCMP_FLTATR_ACT_BADARCH, foreign) < 0)
        errx(1, "cannot start a filter");
    if (seccomp_attr_set(filter, SCMP_FLTATR_CTL_OPTIMIZE, BINARY_TREE) < 0)
        errx(1, "cannot ask for a binary tree");
    EACH (rule, rules) {
        if (layer_of(rules, rule, notify) != layer) continue;
        add_rule(filter, rule, notify);
        any = true;
    }
    if (any) append_filter(out, filter);
    jump_to_end_instead(out, TO_NEXT_LAYER);
    seccomp_release(filter);
    return any;
}

/* Every jump is relative, and none leaves the group's end, so groups can be concatenated at run time. */
static void print_code(const char *name, uint32_t notify) {
    size_t starts[RULE_GROUP_COUNT + 1] = {0};
    printf("static const struct sock_filter %s_code[] = {\n", name);
    for (enum rule_group group = 0; group < RULE_GROUP_COUNT; group++) {
        const call_rules rules = compiled_rules_of(group);
        program code = {0};
        for (unsigned layer = 0; rules.count && append_layer(&code, &rules, layer, notify); layer++) continue;
        jump_to_end_instead(&code, TO_NEXT_GROUP);
        EACH (step, &code) printf("    {%#x, %u, %u, %#x},\n", step->code, step->jt, step->jf, step->k);
        starts[group + 1] = starts[group] + code.count;
    }
    printf("};\nstatic const size_t %s_starts[] = {", name);
    for (size_t i = 0; i < COUNT(starts); i++) printf("%zu, ", starts[i]);
    puts("};");
}

static void print_rules(void) {
    puts("static const struct call_rule call_rules[] = {");
    for (enum rule_group group = 0; group < RULE_GROUP_COUNT; group++) {
        const call_rules rules = rules_of(group);
        EACH (rule, &rules) {
            printf("    {%d, %u, %u, %u, {", rule->call, rule->group, rule->action, rule->value);
            for (const struct argument_test *test = rule->tests; test < rule->tests + MAX_ARGUMENT_TESTS;
                 test++)
                printf("{%u, %#x, %#x}, ", test->index, test->mask, test->value);
            puts("}},");
        }
    }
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
        print_code("notifying", SCMP_ACT_NOTIFY);
        print_code("refusing", SCMP_ACT_ERRNO(EPERM));
        print_rules();
        printf("static const uint32_t native_architecture = %#x;\n", seccomp_arch_native());
    } else if (text_equal(argv[1], "table")) {
        print_table();
    } else {
        strings names = text_split(allowed_calls, ' ');
        EACH (name, &names) printf("\"%s\",\n", *name);
    }
    return fflush(stdout) != 0;
}
