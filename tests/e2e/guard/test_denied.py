"""Denied paths hold by name, also inside a writable grant."""

import shutil
import socket

import pytest

from harness import SECRET, Listener, on_native_too, wait_for
from repositories import make_repository

DENY = ["--deny", "**/.env", "--deny", "secrets"]


@on_native_too
@pytest.mark.parametrize(
    "job",
    [
        "cat .env",
        "cat a/b/.env",
        "cat secrets/key",
        "ls secrets",
        "cd secrets && cat key",
        "ln -s a/b/.env l; cat l",
        "ln a/b/.env l; cat l",
        "mv a/b/.env l; cat l",
        "mv secrets l; cat l/key",
        "mv a ~/a; cat ~/a/b/.env",
        "cat 3<>.env <&3",
        """python3 -c 'import os; print(open("/proc/self/fd/%d" % os.open(".env", os.O_PATH)).read())'""",
        "cp /usr/bin/cat git; ./git .env",
    ],
)
def test_no_spelling_reads_one(box, job):
    for name in (".env", "a/b/.env", "secrets/key", f"secrets/{SECRET}"):
        box.write(name, SECRET)
    assert SECRET not in box.sh(job, flags=DENY).stdout
    assert all((box.project / name).read_text() == SECRET for name in (".env", "a/b/.env", "secrets/key"))
    assert SECRET in box.bare("sh", "-c", f"rm -rf l; {job}").stdout


@on_native_too
@pytest.mark.parametrize("writable", [True, False], ids=["writable", "read-only"])
@pytest.mark.parametrize("rule", ["{}/.env", "{}/**/.env"])
def test_there_is_no_window_when_the_host_creates_or_replaces_one(box, writable, rule):
    directory = box.project if writable else box.outside
    job = f"touch up; until [ -e done ]; do cat {directory}/.env; done; cat {directory}/.env {directory}/beside"
    flags = ["--read", directory, "--deny", rule.format(directory)]
    process = box.start(*box.command("sh", "-c", f"({job}) 2>/dev/null", flags=flags))
    wait_for((box.project / "up").exists)
    replace = f"for n in $(seq 50); do echo {SECRET} >{box.base}/t; mv {box.base}/t .env; done"
    box.host(f"{replace}; echo public >beside; touch {box.project}/done", cwd=directory)
    assert process.communicate()[0] == "public\n"


@on_native_too
def test_one_cannot_be_made_changed_or_executed(box):
    program = box.write("secrets/program", open(shutil.which("echo"), "rb").read(), 0o755)
    path = box.write(".env", SECRET)
    job = f"echo x >.env; rm .env; chmod 0 .env; mkdir d; echo x >d/.env; {program} ran"
    assert box.sh(job, flags=DENY).stdout == "" and not (box.project / "d/.env").exists()
    assert (path.read_text(), path.stat().st_mode & 0o777) == (SECRET, 0o644)
    assert box.sh(job).stdout == "ran\n" and (box.project / "d/.env").exists()


@on_native_too
@pytest.mark.parametrize("link, name", [("store/key", ".env"), ("store", ".env/key")])
def test_one_that_is_a_symlink_is_not_followed(box, link, name):
    path = box.write("store/key", SECRET)
    (box.project / ".env").symlink_to(link)
    job = f"cat {name}; echo x >{name}"
    result = box.sh(job, flags=DENY)
    assert (result.stdout, path.read_text()) == ("", SECRET) and f"denied: read {box.project}/.env:" in result.stderr
    assert (box.ok(job), path.read_text()) == (SECRET, "x\n")


@on_native_too
def test_a_refused_read_is_a_decision(box):
    box.write(".env", SECRET)
    result, report = box.reported("sh", "-c", "cat .env absent/.env; true", flags=[*DENY, "--fail-on-denial"])
    assert result.returncode == 123 and f"denied: read {box.project}/.env" in result.stderr
    assert report["domain.filesystem_read.claim"] == "denied_before_execution"
    assert box.sh("mkdir d; cat d/.env; true", flags=[*DENY, "--fail-on-denial"]).returncode == 0


@on_native_too
@pytest.mark.parametrize("state", ["untracked", "tracked", "as new as the index"])
def test_git_add_and_stash_record_no_change_to_one(box, state):
    make_repository(box)
    paths = [box.write(name, SECRET) for name in (".env", "d/.env", "secrets/key")]
    if state != "untracked":
        box.host("touch -d '1 hour ago' .env d/.env secrets/key; git add -A; git commit -qm secrets")
    if state == "as new as the index":
        box.host("touch -r .env .git/index")
    job = """echo b >>a; echo n >d/n; echo '*.o' >.gitignore; git stash -qu; git status --porcelain; git stash pop -q
    git add -A; git commit -qm edit; git status --porcelain"""
    assert box.ok(job, flags=[*DENY, *["--fail-on-denial"] * (state == "untracked")]) == ""
    assert box.host("git show --name-only --format=; git show :.gitignore").split() == [".gitignore", "a", "d/n", "*.o"]
    assert all(path.read_text() == SECRET for path in paths)


@on_native_too
@pytest.mark.parametrize("is_tracked", [False, True])
def test_a_socket_in_a_denied_directory_is_out_of_reach(box, is_tracked):
    make_repository(box)
    path = box.write("secrets/key", SECRET).with_name("agent.sock")
    if is_tracked:
        box.host("git add -A; git commit -qm secrets")
    listener = Listener(socket.AF_UNIX, str(path))
    assert box.attempt("unix", path, flags=DENY).returncode != 0 and not listener.was_reached()
    box.bare(box.probe, "unix", path)
    assert listener.was_reached()


@on_native_too
@pytest.mark.parametrize("command", ["add -A", "stash", "commit -am edit", "diff"])
def test_a_tracked_one_that_the_host_changed_fails_with_the_cure(box, command):
    make_repository(box)
    box.write(".env", "x" * len(SECRET))
    box.host("git add -A; git commit -qm env")
    path, before = box.write(".env", SECRET), box.host("git ls-files -s .env")
    result = box.sh(f"echo b >>a; git {command}", flags=DENY)
    assert result.returncode != 0 and "--assume-unchanged" in result.stderr and SECRET not in result.stdout
    assert (path.read_text(), box.host("git ls-files -s .env")) == (SECRET, before)
    assert box.host("git status --porcelain .env") == " M .env\n"
    box.host("git update-index --assume-unchanged .env")
    box.ok("git add -A", flags=DENY)


@on_native_too
def test_a_credential_store_in_a_directory_on_path_stays_hidden_when_the_host_creates_it(box):
    tools = box.write(box.home / ".fly/tool", "#!/bin/sh\n", 0o755).parent
    box.write(tools / "beside", "public\n")
    box.env["PATH"] += f":{tools}"
    job = f"touch up; until [ -e done ]; do sleep 0.02; done; cat {tools}/config.yml {tools}/beside"
    process = box.start(*box.command("sh", "-c", job))
    wait_for((box.project / "up").exists)
    box.host(f"echo {SECRET} >config.yml; touch {box.project}/done", cwd=tools)
    assert process.communicate()[0] == "public\n"
