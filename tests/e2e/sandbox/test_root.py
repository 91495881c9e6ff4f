"""What changes when the caller is root."""

import os
import stat

import pytest

from harness import AS_ROOT, GID, SECRET, UID, succeeded

needs_root = pytest.mark.skipif(not AS_ROOT, reason="the tests are not running as root")


def test_only_root_may_switch_users(box):
    assert "needs root" in box.refusal("--user", 1234)


@needs_root
def test_user_drops_identity_and_groups(box):
    secret = box.write("root-only", SECRET, 0o640)
    os.chown(secret, 0, 4242)
    box.home.chmod(0o700)
    os.chown(box.home, 0, 0)
    script = "id -u; id -G; touch file ~/file ~/.cache/file; grep CapBnd /proc/self/status; cat root-only"
    result = box.sh(script, flags=["--user", f"{UID}:{GID}"], root=True, extra_groups=[4242])
    assert result.stdout.split() == [str(UID), str(GID), "CapBnd:", "0" * 16] and "touch" not in result.stderr
    assert (box.project / "file").stat().st_uid == UID
    assert box.ok("cat root-only", root=True) == SECRET


@needs_root
def test_staying_root_is_reported_and_has_no_capabilities(box):
    box.write("private", SECRET, 0o600)
    assert box.sh("cat private", root=True).stdout == ""
    assert succeeded(box.bare("cat", "private", root=True)) == SECRET
    assert "stays uid 0" in str(box.plan(root=True)) and "stays uid 0" not in str(box.plan())


@needs_root
@pytest.mark.parametrize("grant", ["/", "/sys", "/proc"])
def test_root_cannot_write_the_kernels_controls(box, grant):
    """Asks access(2), so that nothing on the host could change even if the boundary failed."""
    script = "find /proc/[a-z]* /sys/kernel /sys/fs/cgroup -maxdepth 2 -type f -writable 2>/dev/null || true"
    assert box.ok(script, flags=["--write", grant], root=True) == ""
    assert box.host(script, root=True) != ""


@needs_root
def test_a_device_works_only_when_it_is_named(box):
    device = box.outside / "zero"
    os.mknod(device, stat.S_IFCHR | 0o666, os.makedev(1, 5))
    if box.bare("head", "-c1", device).returncode:
        pytest.skip("the temporary directory is mounted nodev")
    assert box.sh(f"head -c1 {device}", flags=["--write", box.outside], root=True).stdout == ""
    assert box.sh(f"head -c1 {device}; chmod 600 {device}", flags=["--write", device], root=True).stdout == "\0"
    assert device.stat().st_mode & 0o044


@needs_root
def test_a_failure_to_drop_the_account_refuses(box):
    policy = box.policy("filesystem: {baseline: none, read: {allow: [/usr, /bin, /lib, /lib64]}}")
    command = box.command("id", "-u", flags=["--user", UID, "--policy", policy], profile=False)
    messages = ""
    for index in range(1, 2000):
        result = box.bare(
            box.prefix / "helpers/fail_call",
            2,
            index,
            *command,
            root=True,
            env={"ASAN_OPTIONS": "detect_leaks=0"},
            check_sanitizer=False,
        )
        if result.returncode == 77:
            pytest.skip("the fault injector supports only x86_64")
        assert result.stdout.splitlines()[1:] in ([], [str(UID)])
        messages += result.stderr
        if "drop capabilities" in result.stderr:
            break
    assert messages.count("drop the account: ") == 4
