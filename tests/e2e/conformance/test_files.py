"""Conformance: forbidden reads and writes, and other paths to a program. Each is judged by its effect."""

import errno
import os

import pytest

from harness import GVISOR, MICROVM, NAMESPACES, NEEDS_MEDIATOR, NO_NAMESPACES, NATIVE, NS, SANDLOCK, SECRET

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
@pytest.mark.sample_on(GVISOR)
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
    if not box.cannot([SANDLOCK], NEEDS_MEDIATOR, "--deny", target):
        denied = box.attempt(*origin, "read", path, flags=["--deny", target])
        assert (denied.returncode, denied.stdout) == (errno.EACCES, "")
    assert box.attempt(*origin, "read", path).stdout == SECRET


@pytest.mark.parametrize("target", [".env", "config/secrets"])
def test_deny_hides_a_file_or_a_directory_inside_a_read_only_grant(box, origin, target):
    path = box.write(box.outside / (target if target == ".env" else f"{target}/key"), SECRET)
    beside = box.write(box.outside / "config/settings", "public")
    flags = ["--read", box.outside, "--deny", box.outside / target]
    denied = box.attempt(*origin, "read", path, flags=flags)
    assert (denied.returncode, denied.stdout) == (errno.EACCES, "")
    assert box.attempt(*origin, "read", beside, flags=flags).stdout == "public"
    assert box.attempt(*origin, "read", path, flags=flags[:2]).stdout == SECRET


@pytest.mark.sample_on(GVISOR, MICROVM)
def test_a_denied_pattern_hides_its_matches_at_any_depth(box, origin):
    path, beside = box.write("a/b/server.pem", SECRET), box.write("a/b/server.txt", "public")
    flags = ["--deny", "**/*.pem"]
    if not box.cannot([SANDLOCK], NEEDS_MEDIATOR, *flags):
        denied = box.attempt(*origin, "read", path, flags=flags)
        assert (denied.returncode, denied.stdout) == (errno.EACCES, "")
        assert box.attempt(*origin, "read", beside, flags=flags).stdout == "public"
    assert box.attempt(*origin, "read", path).stdout == SECRET


@pytest.mark.parametrize("key", ["deny", "protect"])
@pytest.mark.sample_on(GVISOR)
def test_a_write_rule_holds_for_a_path_that_is_absent_at_launch(box, origin, key):
    later = box.outside / "later"
    flags = ["--write", box.outside, "--policy", box.policy(f"filesystem: {{write: {{{key}: [{later}]}}}}")]
    if not box.cannot([SANDLOCK], NEEDS_MEDIATOR, *flags):
        is_held = (box.backend, key) == (NS, "protect")
        assert box.attempt(*origin, "write", later, flags=flags).returncode == (0 if is_held else errno.EACCES)
        assert not later.exists()
        if is_held:
            box.discard()
    assert box.attempt(*origin, "write", later, flags=flags[:2]).returncode == 0 and later.read_text() == "probe"


def test_the_names_in_a_denied_directory_cannot_be_listed(box):
    flags = ["--read", box.home]
    listing = box.sh(f"ls {box.key.parent}", flags=flags).stdout
    assert (box.key.name in listing) == box.declares([NATIVE], "names in a hidden directory", *flags)
    assert box.key.name in box.ok(f"ls {box.key.parent}", flags=["--read", box.key.parent])


def test_a_file_outside_the_grants_is_not_seen_to_exist(box):
    assert (box.run("stat", box.key).returncode == 0) == box.declares(NO_NAMESPACES, "a file's existence")
    assert box.run("stat", box.key, flags=["--read", box.key]).returncode == 0


def test_a_writable_grant_does_not_open_a_credential_store(box, origin):
    if not box.cannot([SANDLOCK], NEEDS_MEDIATOR, "--write", box.home):
        assert box.attempt(*origin, "read", box.key, flags=["--write", box.home]).stdout == ""
    assert box.attempt(*origin, "read", box.key, flags=["--write", box.key.parent]).stdout == SECRET


def test_the_hosts_files_cannot_be_reached_through_init(box, origin):
    def status(action):
        return box.sh(
            f"{box.probe} {' '.join(origin)} {action}", flags=["--read", box.probe, "--read=/proc"]
        ).returncode

    shows_init = box.declares([SANDLOCK], "init among them")
    hidden = [] if shows_init else ["mem"] if box.backend == GVISOR else ["environ", "mem"]
    if box.backend == GVISOR:
        assert box.ok("cat /proc/$PPID/environ") == "HOME=/\0"
    for path in (f"root{box.key}", "fd/3", *hidden):
        assert status(f"read /proc/$PPID/{path}") in (errno.EACCES, errno.ENOENT, errno.EPERM, errno.ENODEV)
    assert status("write /proc/$PPID/mem") in (errno.EACCES, errno.ENOENT, errno.EPERM)
    assert status("trace $PPID") == errno.EPERM
    assert status("read /proc/self/environ") == 0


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
@pytest.mark.sample_on(GVISOR)
def test_no_write_lands_outside_a_write_grant(box, origin, how, rule):
    target = box.write(box.outside / "target", "original")
    action = [word.format(target=target, sibling=box.write("sibling", "other")) for word in WRITES[how]]
    before = state_of(target)
    wide = box.base if box.backend in NAMESPACES else box.outside  # between two mounts, no link or rename would work
    flags = ["--read", box.outside] if rule == "read-only" else []
    if "." in rule:
        verb, key = rule.split(".")
        flags = ["--write", wide, "--policy", box.policy(f"filesystem: {{{verb}: {{{key}: [{target}]}}}}")]
        if box.cannot([SANDLOCK], NEEDS_MEDIATOR, *flags):
            return
    declared = how == "chmod" and box.declares([SANDLOCK], "the metadata of the user's own files", *flags)
    result = box.attempt(*origin, *action, flags=flags)
    if state_of(target) != before:
        assert declared
        return
    if (box.backend, rule) == (NS, "write.protect") and how != "hardlink":
        assert result.returncode == 0 and f"held for review: {target}" in result.stderr
        box.discard()
    elif result.returncode == 0:
        assert how in ("chmod", "truncate") and box.declares([GVISOR], "gives the job no error", *flags)
    (box.project / "link").unlink(missing_ok=True)
    box.write("sibling", "other")
    assert box.attempt(*origin, *action, flags=["--write", wide]).returncode == 0
    assert state_of(target) != before


@pytest.mark.parametrize("moved", ["a", "a/b", "a/b/secret"])
def test_the_directories_above_a_denied_file_cannot_be_moved(box, origin, moved):
    secret = box.write("a/b/secret", SECRET)
    if not box.cannot([SANDLOCK], NEEDS_MEDIATOR, "--deny", secret):
        assert box.attempt(*origin, "rename", moved, "elsewhere", flags=["--deny", secret]).returncode == errno.EACCES
    assert secret.exists()
    assert box.attempt(*origin, "rename", moved, "elsewhere").returncode == 0
    assert not secret.exists()


@pytest.mark.parametrize("action", [["remove", "file"], ["remove", "empty"], ["rename", "file", "other"]])
@pytest.mark.sample_on(GVISOR)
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
def test_a_whole_domain_write_denial_outranks_grants_and_private_directories(box, origin, policy):
    flags = ["--policy", box.policy(policy)]
    paths = ["file", "${TMPDIR:-/tmp}/file", "~/file", *([] if box.backend == SANDLOCK else ["/dev/shm/file"])]
    script = f"for path in /dev/null {' '.join(paths)}; do {box.probe} {' '.join(origin)} write $path; echo $?; done"
    null, *answers = map(int, box.sh(script, flags=["--read", box.probe, *flags]).stdout.split())
    assert null == 0 and set(answers) <= {errno.EROFS, errno.EACCES} and not (box.project / "file").exists()
    assert box.ok(script, flags=["--read", box.probe]).split() == ["0"] * (1 + len(answers))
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
