"""What an overlay cannot do by itself gives the result that it gives outside."""

import os
import shlex
import socket

import pytest

from harness import AS_ROOT, GID, UID, Listener, succeeded
from random_changes import snapshot
from stages import OVERLAYS, on_stages

OTHER = 61001
needs_root = pytest.mark.skipif(not AS_ROOT, reason="only root can give files to another user")


def give(path, uid, gid, mode):
    os.chown(path, uid, gid)
    path.chmod(mode)


def owners(path):
    return path.stat().st_uid, path.stat().st_gid


@on_stages()
def test_git_moves_a_directory_and_commits(box, stage):
    box.write("src/deep/tool", "#!/bin/sh\n", 0o755)
    box.host("git init -q; git add .; git commit -qm first")
    succeeded(stage.sh("cd src; git -C .. mv src/deep src/moved; ./moved/tool; git commit -qm second; git gc -q"))
    shown = box.host("git fsck; git status -s; git log --format=%s; git ls-files")
    assert shown == "second\nfirst\nsrc/moved/tool\n"


@on_stages()
def test_the_names_of_a_file_stay_together(box, stage):
    box.host(f"mkdir d; echo 1 >a; ln a d/b; ln a {box.outside}/c; chmod 555 d")
    assert succeeded(stage.sh("chmod 600 a; echo 2 >>a; cat d/b")) == "1\n2\n"
    assert snapshot(box.project)["d/b"] == ("-rw-------", b"1\n2\n", ["a", "d/b"])
    assert (box.outside / "c").read_text() == "1\n"


@on_stages()
def test_a_new_name_is_the_same_file(box, stage):
    box.write("a", "1\n")
    succeeded(stage.sh("exec 3>>a; ln a b; test a -ef b; echo 2 >&3"))
    assert snapshot(box.project) == dict.fromkeys("ab", ("-rw-r--r--", b"1\n2\n", ["a", "b"]))


@on_stages(*OVERLAYS)
def test_a_hard_link_leads_to_no_protected_file(box, stage):
    box.host("echo safe >.envrc; ln .envrc alias")
    stage.sh("mv alias b; echo run >>b || true")
    assert (box.project / ".envrc").read_text() == "safe\n"


@needs_root
@on_stages()
def test_the_files_of_other_users(box, stage):
    for name, mode in [("shared", 0o666), ("theirs", 0o644), ("to-move", 0o644), ("to-remove", 0o644)]:
        give(box.write(name, "old\n"), OTHER, OTHER, mode)
    give(box.write("group", "old\n"), UID, OTHER, 0o640)
    refused = "if echo >>theirs; then exit 1; fi; " * (stage.name in OVERLAYS)
    succeeded(stage.sh(refused + "echo new >>shared; echo new >>group; mv to-move moved; rm -f to-remove"))
    assert {name: entry[:2] for name, entry in snapshot(box.project).items()} == {
        "shared": ("-rw-rw-rw-", b"old\nnew\n"),
        "group": ("-rw-r-----", b"old\nnew\n"),
        "theirs": ("-rw-r--r--", b"old\n"),
        "moved": ("-rw-r--r--", b"old\n"),
    }
    assert owners(box.project / "shared") == (OTHER, OTHER)


@needs_root
@on_stages("overlay-ns", "overlay-native", "copy-ns")
def test_a_project_that_a_group_shares(box, stage):
    box.write("d/e/file", "old\n", 0o664)
    box.write("d/gone/file", "old\n", 0o664)
    for path in [box.project, *box.project.rglob("*")]:
        give(path, OTHER if path.name == "e" else UID, OTHER, 0o2775 if path.is_dir() else 0o664)
    member = ["setpriv", f"--reuid={UID}", f"--regid={GID}", f"--groups={OTHER}"]
    script = "rm -r d/gone; cd d/e; echo new >>file; mkdir sub; touch sub/made"
    succeeded(box.bare(*member, *stage.command("sh", "-ec", script), root=True))
    assert sorted(snapshot(box.project / "d")) == ["e", "e/file", "e/sub", "e/sub/made"]
    assert {owners(path) for path in (box.project / "d/e").rglob("*")} == {(UID, OTHER)}


def deep_directory_of_another(box):
    """The search at the start of a run gives up before it."""
    for number in range(80):
        box.mkdir(f"wide/{number}")
    file = box.write("wide/0/a/theirs/inner/file", "old\n")
    give(file.parent, OTHER, OTHER, 0o777)
    give(file.parents[1], OTHER, OTHER, 0o777)
    return file.parents[1]


@needs_root
@on_stages(*OVERLAYS)
@pytest.mark.parametrize(
    "script, made",
    [
        ("echo >$0/inner/file; touch $0/inner/made", "theirs/inner/made"),
        ("cd $0/inner; touch made", "theirs/inner/made"),
        ("cd $0/../..; perl -e 'rename q(a), q(b) or die'", "../b/theirs/inner/file"),
    ],
)
def test_a_directory_of_another_user_is_staged_at_its_first_touch(box, stage, script, made):
    theirs = deep_directory_of_another(box)
    succeeded(stage.sh(script.replace("$0", str(theirs))))
    assert os.path.exists(os.path.normpath(theirs.parent / made))


@needs_root
def test_one_that_is_open_then_needs_a_second_run(box, stage):
    theirs = deep_directory_of_another(box)
    script = f"exec 3<{theirs}; touch {theirs}/made"
    result = stage.sh(script)
    assert result.returncode == 1 and "run it again" in result.stderr
    succeeded(stage.sh(script))
    assert (theirs / "made").exists()


@needs_root
@on_stages("overlay-ns", "overlay-native", "elsewhere-native")
def test_root_runs_it_as_another_user(box, stage):
    box.write("d/file", "old\n")
    script = "echo new >>d/file; perl -e 'rename q(d), q(e) or die'; touch made"
    command = stage.command("sh", "-ec", script, flags=["--workspace-tx", "--user", f"{UID}:{GID}"])
    succeeded(box.bare(*command, root=True, env={"AASM_STATE_DIR": str(box.base / "roots")}))
    assert {str(path.relative_to(box.project)): owners(path) for path in box.project.rglob("*")} == dict.fromkeys(
        ["e", "e/file", "made"], (UID, GID)
    )


@needs_root
def test_a_mount_beneath_the_project_is_staged_too(box, stage):
    volume, point = box.write(box.outside / "file", "old\n").parent, box.mkdir("volume")
    command = stage.command("sh", "-ec", f"echo new >>{point}/file; cat {point}/file; test $0 = keep")
    for word, expected in [("drop", "old\n"), ("keep", "old\nnew\n")]:
        assert box.with_private_mounts(f"mount --bind {volume} {point}", [*command, word]).stdout == "old\nnew\n"
        assert (volume / "file").read_text() == expected


@on_stages("overlay-ns", "overlay-native", "copy-ns")
def test_a_granted_socket_in_the_project_is_the_hosts(box, stage):
    listener = Listener(socket.AF_UNIX, str(box.project / "socket"))
    program = box.python_command("socket.socket(socket.AF_UNIX).connect('socket')")
    succeeded(box.bare(*stage.command(*program, flags=["--workspace-tx", "--unix-socket", "socket"])))
    assert listener.was_reached()


@on_stages(*OVERLAYS)
def test_the_proxy_serves_a_transaction(box, stage):
    listener = Listener(socket.AF_INET, ("127.0.0.1", 0))
    program = box.python_command(f"dial('localhost', {listener.port}).sendall(b'x'); open('made', 'w')")
    succeeded(box.bare(*stage.command(*program, flags=["--workspace-tx", "--host-port", listener.port])))
    assert listener.was_reached() and (box.project / "made").exists()


@on_stages("overlay-ns", "copy-native", "elsewhere-native")
def test_what_the_program_makes_unreadable_is_applied(box, stage):
    succeeded(stage.sh("mkdir d; echo text >d/file; chmod 0 d/file d"))
    assert box.host("stat -c %a d; chmod 700 d; stat -c %a d/file; chmod 600 d/file; cat d/file") == "0\n0\ntext\n"


@needs_root
@on_stages(*OVERLAYS)
def test_a_project_on_a_full_disk_of_its_own_stays_as_it_was(box, stage):
    """The stage is on the state directory's file system, so only the commit finds no room."""
    job = "echo new >>a; cat b; perl -e 'rename q(d), q(e) or die'; head -c 2000000 /dev/zero >large"
    script = f"""cd {box.project}; mkdir d; echo old >a; ln a b; touch d/f
        {shlex.join(map(str, stage.command("sh", "-ec", job)))}; echo $? $(find . -mindepth 1 | sort) $(cat b)
        {box.aasm} discard -- large >/dev/null; {box.aasm} apply >/dev/null; echo $(find . -type f | sort) $(cat b)"""
    result = box.with_private_mounts(f"mount -t tmpfs -o size=1M,uid={UID} none {box.project}", ["sh", "-c", script])
    assert result.stdout == "old\nnew\n122 ./a ./b ./d ./d/f old\n./a ./b ./e/f old new\n", result.stderr
    assert "refusal=apply_interrupted" in result.stderr
