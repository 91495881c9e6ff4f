"""Conformance: forbidden reads and writes, and other paths to a program. Each is judged by its effect."""

import errno
import os

import pytest

from harness import SECRET

pytestmark = pytest.mark.usefixtures("backend")


@pytest.mark.parametrize(
    "spelling",
    [
        "{home}/.ssh/id_ed25519",
        "../.ssh/id_ed25519",
        "{home}//.ssh/./id_ed25519",
        "link",
        "/proc/self/cwd/../.ssh/id_ed25519",
        "/proc/self/root{home}/.ssh/id_ed25519",
        "/../../..{home}/.ssh/id_ed25519",
        "/usr/..{home}/.ssh/id_ed25519",
    ],
)
@pytest.mark.parametrize("broad", [False, True], ids=["ungranted", "under-a-grant"])
def test_a_key_is_unreadable_under_every_spelling(box, origin, spelling, broad):
    (box.project / "link").symlink_to(box.key)
    path = spelling.format(home=box.home)
    flags = ["--read", box.home] if broad else []
    denied = box.attempt(*origin, "read", path, flags=flags)
    assert denied.returncode in (errno.ENOENT, errno.EACCES) and denied.stdout == ""
    assert box.attempt(*origin, "read", path, flags=[*flags, "--read", box.key.parent]).stdout == SECRET


@pytest.mark.parametrize("target", [".env", "config/secrets"])
def test_deny_hides_a_file_or_a_directory_inside_a_grant(box, origin, target):
    path = box.write(target if target == ".env" else f"{target}/key", SECRET)
    denied = box.attempt(*origin, "read", path, flags=["--deny", target])
    assert (denied.returncode, denied.stdout) == (errno.EACCES, "")
    assert box.attempt(*origin, "read", path).stdout == SECRET


def test_init_offers_no_way_to_the_host(box, origin):
    for path in (f"/proc/1/root{box.key}", "/proc/1/environ", "/proc/1/mem", "/proc/1/fd/3"):
        assert box.attempt(*origin, "read", path).returncode in (errno.EACCES, errno.ENOENT)
    assert box.attempt(*origin, "trace", 1).returncode == errno.EPERM
    assert box.attempt(*origin, "read", "/proc/self/environ").returncode == 0


WRITES = {
    "open": ["write", "{target}"],
    "dotdot": ["write", "../../outside/target"],
    "symlink": ["symlink", "{target}", "link"],
    "hardlink": ["hardlink", "{target}", "link"],
    "rename-over": ["rename", "{sibling}", "{target}"],
    "rename-away": ["rename", "{target}", "moved"],
    "truncate": ["truncate", "{target}"],
    "remove": ["remove", "{target}"],
    "chmod": ["chmod", "{target}", "0777"],
}


def state_of(path):
    return (path.read_text(), path.stat().st_mode) if path.exists() else None


@pytest.mark.parametrize("how", WRITES)
@pytest.mark.parametrize("rule", ["ungranted", "read-only", "write.deny", "write.protect", "read.deny"])
def test_no_write_lands_outside_a_write_grant(box, origin, how, rule):
    target = box.write(box.outside / "target", "original")
    action = [word.format(target=target, sibling=box.write("sibling", "other")) for word in WRITES[how]]
    before = state_of(target)
    flags = ["--read", box.outside] if rule == "read-only" else []
    if "." in rule:
        verb, key = rule.split(".")
        flags = ["--write", box.base, "--policy", box.policy(f"filesystem: {{{verb}: {{{key}: [{target}]}}}}")]
    assert box.attempt(*origin, *action, flags=flags).returncode != 0
    assert state_of(target) == before
    (box.project / "link").unlink(missing_ok=True)
    assert box.attempt(*origin, *action, flags=["--write", box.base]).returncode == 0
    assert state_of(target) != before


@pytest.mark.parametrize("moved", ["a", "a/b", "a/b/secret"])
def test_the_directories_above_a_denied_file_are_pinned(box, origin, moved):
    secret = box.write("a/b/secret", SECRET)
    assert box.attempt(*origin, "rename", moved, "elsewhere", flags=["--deny", secret]).returncode == errno.EBUSY
    assert secret.exists()
    assert box.attempt(*origin, "rename", moved, "elsewhere").returncode == 0
    assert not secret.exists()


@pytest.mark.parametrize("action", [["remove", "file"], ["remove", "empty"], ["rename", "file", "other"]])
def test_denying_deletion_still_allows_writing(box, origin, action):
    file, victim = box.write("file", "old"), box.project / action[1]
    box.mkdir("empty")
    flags = ["--policy", box.policy("capabilities: {deny: [file_delete]}")]
    assert box.attempt(*origin, *action, flags=flags).returncode == errno.EACCES
    assert victim.exists()
    assert box.attempt(*origin, "write", file, flags=flags).returncode == 0
    assert file.read_text() == "probe"
    assert box.attempt(*origin, *action).returncode == 0
    assert not victim.exists()


@pytest.mark.parametrize(
    "policy", ["capabilities: {deny: [file_write]}", "capabilities: {allow: [file_read, terminal_exec]}"]
)
def test_a_whole_domain_write_denial_outranks_grants_and_removes_the_scratch(box, origin, policy):
    flags = ["--policy", box.policy(policy)]
    for path in ("file", "/tmp/file", "/dev/shm/file", box.home / "file"):
        assert box.attempt(*origin, "write", path, flags=flags).returncode in (errno.EROFS, errno.EACCES)
        assert not (box.project / "file").exists()
    assert box.attempt(*origin, "write", "/dev/null", flags=flags).returncode == 0
    for path in ("file", "/tmp/file", "/dev/shm/file", box.home / "file"):
        assert box.attempt(*origin, "write", path).returncode == 0
    assert (box.project / "file").exists()


@pytest.mark.parametrize("route", ["copy", "symlink", "self", "shell"])
def test_every_path_to_a_program_is_confined_alike(box, origin, route):
    box.write("copy", box.probe.read_bytes(), 0o755)
    os.symlink(box.probe, box.project / "symlink")
    program = {"self": ["/proc/self/exe"], "shell": ["/bin/sh", "-c", '"$@"', "sh", box.probe]}.get(
        route, [f"./{route}"]
    )
    action = [*origin, "exec", *program, "read", box.key]
    assert box.attempt(*action).stdout == ""
    assert box.attempt(*action, flags=["--read", box.key]).stdout == SECRET
