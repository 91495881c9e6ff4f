/* The kernel's filter and the supervisor's dispatch come from one table. Here a BPF interpreter shows that
 * they agree. */
#include "backends/linux/seccomp/built_in.h"
#include "backends/linux/seccomp/table.h"
#include "tests/unit/support.h"

#include <linux/filter.h>
#include <seccomp.h>
#include <sys/syscall.h>

enum { EVERY_GROUP = RULE_GROUP(RULE_GROUP_COUNT) - 1, HIGHEST_CALL = 480 };

static uint32_t interpret(struct bytes filter, const struct seccomp_data *call) {
    const struct sock_filter *code = filter.data;
    uint32_t value = 0;
    for (const struct sock_filter *step = code;; step++) {
        assert_true(step < code + filter.length / sizeof *code);
        switch (step->code) {
        case BPF_LD | BPF_W | BPF_ABS: memcpy(&value, (const char *)call + step->k, sizeof value); break;
        case BPF_ALU | BPF_AND | BPF_K: value &= step->k; break;
        case BPF_JMP | BPF_JA: step += step->k; break;
        case BPF_JMP | BPF_JEQ | BPF_K: step += value == step->k ? step->jt : step->jf; break;
        case BPF_JMP | BPF_JGT | BPF_K: step += value > step->k ? step->jt : step->jf; break;
        case BPF_JMP | BPF_JGE | BPF_K: step += value >= step->k ? step->jt : step->jf; break;
        case BPF_RET | BPF_K: return step->k;
        default: fail_msg("instruction %#x", step->code);
        }
    }
}

static uint32_t result_of(const struct call_rule *rule, uint32_t notify) {
    if (!rule) return SECCOMP_RET_ERRNO | ENOSYS;
    if (rule->action == RULE_ERRNO) return SECCOMP_RET_ERRNO | rule->value;
    return rule->action == RULE_PASS ? SECCOMP_RET_ALLOW : notify;
}

/* Its arguments satisfy most tests of a random row, so that each row is both hit and narrowly missed. */
static struct seccomp_data random_call(void) {
    const struct table_row *row = &table[random_below(COUNT(table))];
    strings names = text_split(row->calls, ' ');
    struct seccomp_data call = {
        seccomp_syscall_resolve_name(names.items[random_below(names.count)]), seccomp_arch_native(), 0, {0}};
    if (call.nr < 0 || !random_below(8)) call.nr = (int)random_below(HIGHEST_CALL);
    for (size_t i = 0; i < COUNT(call.args); i++)
        call.args[i] =
            random_below(2) ? random_below(20) : (uint64_t)random_below(UINT32_MAX) << random_below(33);
    for (const struct argument_test *test = row->tests; test < row->tests + MAX_ARGUMENT_TESTS; test++)
        if (random_below(8))
            call.args[test->index] = (call.args[test->index] & ~(uint64_t)test->mask) | test->value;
    return call;
}

static void the_filter_and_the_dispatch_agree(void **state) {
    unsigned actions_seen = 0;
    (void)state;
    for (uint64_t seed = 0; seed < 200; seed++, arena_free(NULL)) {
        random_seed(seed);
        unsigned groups = (unsigned)random_below(EVERY_GROUP + 1);
        const struct bytes notifying = built_in_filter(groups),
                           refusing = built_in_filter_without_listener(groups);
        for (int i = 0; i < 500; i++) {
            const struct seccomp_data call = random_call();
            const struct call_rule *rule = built_in_rule(groups, &call);
            assert_int_equal(interpret(notifying, &call), result_of(rule, SECCOMP_RET_USER_NOTIF));
            assert_int_equal(interpret(refusing, &call), result_of(rule, SECCOMP_RET_ERRNO | EPERM));
            actions_seen |= rule ? 1U << rule->action : 0;
        }
    }
    assert_int_equal(actions_seen, (1U << RULE_ACTION_COUNT) - 1);
}

/* A handler for files that a later group brings must never carry such a call out. */
static void a_set_id_mode_is_refused_whatever_else_is_mediated(void **state) {
    const struct seccomp_data calls[] = {
        {SYS_openat, .args = {0, 0, O_CREAT | O_WRONLY, S_ISUID | 0755}},
        {SYS_openat, .args = {0, 0, O_TMPFILE | O_RDWR, S_ISGID | 0755}},
        {SYS_mknodat, .args = {0, 0, S_IFREG | S_ISUID}},
    };
    (void)state;
    for (size_t i = 0; i < COUNT(calls); i++) {
        const struct call_rule *rule = built_in_rule(EVERY_GROUP, &calls[i]);
        assert_true(rule->action == RULE_REFUSE && rule->value == CAUSE_SET_ID);
    }
    const struct seccomp_data reading = {SYS_openat, .args = {0, 0, O_RDONLY, S_ISUID}};
    assert_int_equal(built_in_rule(0, &reading)->action, RULE_PASS);
}

static void assert_never_allowed(unsigned groups, const struct seccomp_data *call) {
    assert_true(built_in_is_foreign(call));
    assert_int_equal(interpret(built_in_filter(groups), call), SECCOMP_RET_USER_NOTIF);
    assert_int_equal(interpret(built_in_filter_without_listener(groups), call), SECCOMP_RET_KILL_PROCESS);
}

static void another_architectures_call_is_never_allowed(void **state) {
    (void)state;
    assert_true(built_in_filter(EVERY_GROUP).length <= BPF_MAXINSNS * sizeof(struct sock_filter));
    for (uint64_t seed = 0; seed < 2000; seed++, arena_free(NULL)) {
        random_seed(seed);
        unsigned groups = (unsigned)random_below(EVERY_GROUP + 1);
        struct seccomp_data call = random_call();
        assert_false(built_in_is_foreign(&call));
        call.arch = SCMP_ARCH_X86;
        assert_never_allowed(groups, &call);
#ifdef __x86_64__
        call.arch = SCMP_ARCH_X86_64;
        call.nr |= __X32_SYSCALL_BIT;
        assert_never_allowed(groups, &call);
#endif
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_filter_and_the_dispatch_agree),
        cmocka_unit_test(a_set_id_mode_is_refused_whatever_else_is_mediated),
        cmocka_unit_test(another_architectures_call_is_never_allowed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
