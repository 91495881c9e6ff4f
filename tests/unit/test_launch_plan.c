#include "backends/linux/kernel_mounts.h"
#include "backends/linux/launch/plan.h"
#include "backends/linux/seccomp/policy_filter.h"
#include "tests/unit/support.h"

static struct bytes sample(void) {
    struct launch_plan plan = {.uid = 7, .workdir = "/w", .built_in_filter = {"abc", 3}};
    PUSH(&plan.mounts, (struct mount_op){MOUNT_HOST, MOUNT_READ_ONLY, S_IFDIR, "/a", "/b", NULL});
    PUSH(&plan.rules, (struct access_rule){"/a", 5});
    PUSH(&plan.kept_fds, 9);
    PUSH(&plan.argv, "sh");
    PUSH(&plan.argv, "");
    return launch_plan_encode(&plan);
}

static void a_plan_survives_its_encoding(void **state) {
    struct launch_plan plan;
    struct error err;
    (void)state;
    assert_true(launch_plan_decode(sample(), &plan, &err));
    assert_true(plan.uid == 7 && plan.rules.items[0].rights == 5 && plan.kept_fds.items[0] == 9);
    assert_string_equal(plan.mounts.items[0].source, "/b");
    assert_string_equal(plan.argv.items[1], "");
    assert_null(plan.argv.items[2]);
    assert_memory_equal(launch_plan_encode(&plan).data, sample().data, sample().length);
}

static void a_cut_or_damaged_plan_is_never_misread(void **state) {
    struct bytes whole = sample();
    struct launch_plan plan;
    struct error err;
    (void)state;
    for (size_t at = 0; at < whole.length; at++) {
        assert_false(
            launch_plan_decode((struct bytes){memcpy(arena_alloc(at, 1), whole.data, at), at}, &plan, &err));
        unsigned char *damaged = memcpy(arena_alloc(whole.length, 1), whole.data, whole.length);
        damaged[at] ^= 0xff;
        if (launch_plan_decode((struct bytes){damaged, whole.length}, &plan, &err))
            assert_memory_equal(launch_plan_encode(&plan).data, damaged, whole.length);
    }
}

static void start_up_adds_none_of_the_fifteen_names_that_agent_assembly_lists(void **state) {
    strings names =
        text_split("read write close openat fstat lseek mmap munmap brk rt_sigaction rt_sigprocmask exit "
                   "exit_group clock_gettime getrandom",
                   ' ');
    (void)state;
    assert_int_equal(names.count, 15);
    EACH (name, &names) assert_int_equal(words_find(startup_calls, *name), -1);
}

static void the_mount_table_is_read_with_its_escapes(void **state) {
    const mount_table table = mountinfo_parse("1 0 8:1 / / rw shared:1 - ext4 /dev/a rw\n"
                                              "2 1 0:4 / /my\\040jail/proc rw - proc proc rw\n"
                                              "3 1 0:5 / /sys rw - sysfs sysfs rw\nnonsense\n");
    host_mounts mounts = host_mounts_of(&table);
    (void)state;
    assert_int_equal(host_mounts_nature(&mounts, "/my jail/proc/1"), NATURE_PROCESSES);
    assert_int_equal(host_mounts_nature(&mounts, "/sys/kernel"), NATURE_CONTROLS);
    assert_int_equal(host_mounts_nature(&mounts, "/system"), NATURE_FILES);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_plan_survives_its_encoding),
        cmocka_unit_test(a_cut_or_damaged_plan_is_never_misread),
        cmocka_unit_test(start_up_adds_none_of_the_fifteen_names_that_agent_assembly_lists),
        cmocka_unit_test(the_mount_table_is_read_with_its_escapes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
