"""aasm undo takes back what a run did, and nothing that the user did."""

import json
import os
import stat

import pytest

from harness import AS_ROOT, SANDLOCK, on_backends, on_native_too, succeeded, wait_for
from history import UNDOABLE, aasm, change, entries, refused, tree
from repositories import around_a_host_change, make_repository

MMAP = "import mmap; f = open('f', 'r+b'); m = mmap.mmap(f.fileno(), 0); f.close(); m[0] = 88"
WAYS = {
    "write": "echo x >f",
    "append": "echo x >>f",
    "truncate": """python3 -Sc "import os; os.truncate('f', 1)" """,
    "fallocate": "fallocate -l 9000 f",
    "mmap": f'python3 -Sc "{MMAP}"',
    "same size and time": "cp -p f $TMPDIR/t; printf X | dd of=f conv=notrunc status=none; touch -r $TMPDIR/t f",
    "a new hard link": "ln f g; echo x >g; rm g",
    "an old hard link": "echo x >d/other",
    "a rename over it": "echo x >g; mv g f",
    "a symlink to it": "ln -s f g; echo x >g",
    "a descriptor's path": "exec 3<f; echo x >/proc/self/fd/3",
    "a deleted name": "exec 3<d/plain; rm d/plain; echo x >/proc/self/fd/3",
    "moved away": "mv d $TMPDIR/d; echo x >$TMPDIR/d/plain",
    "a directory renamed": "mv d e; echo x >e/plain",
    "a directory closed": "echo x >d/plain; chmod 0 d/plain d",
    "kinds swapped": "rm -r d f; mkdir f; ln -s f d",
    "a detached child": "setsid -w sh -c 'echo x >f'",
    "everything": "rm -rf ./* ./.hidden",
}


@pytest.fixture
def files(box):
    box.host("mkdir -p d/empty; echo first >f; ln f d/other; echo plain >d/plain; chmod 751 d/plain; ln -s f .hidden")
    return tree(box)


@pytest.fixture
def repository(box):
    make_repository(box)
    box.host("echo edited >>a; echo notes >untracked; echo build >.gitignore; mkdir build; echo o >build/o")
    return tree(box)


@on_native_too
@pytest.mark.parametrize("way", WAYS)
def test_every_way_to_change_a_file_is_undone(box, files, way):
    change(box, "TMPDIR=${TMPDIR:-/tmp}; " + WAYS[way])
    assert "Took back run" in aasm(box, "undo")
    assert tree(box) == files


@on_native_too
@pytest.mark.parametrize("redirection, flags", [(">>f", []), ("7>>f", ["--keep-fd=7"])])
def test_an_inherited_descriptor_is_covered(box, files, redirection, flags):
    command = box.command("sh", "-c", f"echo x >&{redirection[:-3] or 1}", flags=UNDOABLE + flags)
    succeeded(box.bare("sh", "-c", f'"$@" {redirection}', "sh", *command))
    assert (box.project / "f").read_text() == "first\nx\n"
    aasm(box, "undo")
    assert tree(box) == files


def test_a_log_of_the_run_in_the_project_is_no_conflict(box, files):
    succeeded(box.bare("sh", "-c", '"$@" >>d/plain 2>&1', "sh", *box.command("rm", "-v", "f", flags=UNDOABLE)))
    aasm(box, "undo")
    assert tree(box) == files


@on_native_too
def test_a_wrecked_repository_comes_back_and_keeps_new_objects(box, repository):
    script = "git add -A; git commit -qm job; git rev-parse HEAD >id; git reset -q --hard HEAD~; git clean -qfdx -e id"
    result = box.sh(script, flags=UNDOABLE)
    assert result.stderr.count("\n") == 1 and "aasm diff" in result.stderr and "aasm undo" in result.stderr
    commit = (box.project / "id").read_text().strip()
    aasm(box, "undo")
    assert tree(box) == repository
    assert box.host(f"git fsck --no-dangling 2>&1; git cat-file -t {commit}") == "commit\n"


def test_a_removed_git_directory_comes_back(box, repository):
    change(box, "rm -rf .git || true; rm -rf ./*")
    assert box.bare("git", "log").returncode
    aasm(box, "undo")
    assert tree(box) == repository and box.host("git log --format=%s") == "a\n"


def test_a_repository_that_the_job_made_goes_whole(box, files):
    change(box, "git init -q new; cd new; echo a >a; git add a; git commit -qm a")
    aasm(box, "undo")
    assert not (box.project / "new").exists()


def test_a_run_that_changes_nothing_says_nothing(box, repository):
    box.host("touch a")
    result = box.sh("git status >/dev/null; echo x >t; rm t; : >>a", flags=UNDOABLE)
    assert (result.returncode, result.stderr) == (0, "")
    assert aasm(box, "undo") == "The latest run changed nothing.\n" and not entries(box)


def test_it_is_on_for_tool_forms_and_off_otherwise(box, files):
    agent = box.write(box.base / "bin/claude", "#!/bin/sh\nrm f\n", 0o755)
    options = {"env": {"PATH": f"{agent.parent}:/usr/bin:/bin"}}
    assert "aasm undo" in box.bare(box.aasm, "run", "claude", **options).stderr
    aasm(box, "undo")
    assert tree(box) == files
    assert "aasm undo" not in box.bare(box.aasm, "run", "--no-undo", "claude", **options).stderr
    assert "needs --undoable" in refused(box, "undo")
    box.ok("rm d/plain")
    assert "needs --undoable" in refused(box, "undo")
    box.ok("rm d/other", flags=["--policy", box.policy("filesystem: {undoable: true}")])
    aasm(box, "undo")
    assert (box.project / "d/other").exists()


@on_backends(SANDLOCK)
def test_a_backend_that_cannot_record_refuses(box):
    assert "file mediator" in box.refusal("--undoable")


def test_undo_is_undone_and_runs_are_undone_in_turn(box, files):
    first = change(box, "echo one >f; echo new >n")
    after_first = tree(box)
    second = change(box, "echo two >f; rm n")
    after_second = tree(box)
    assert "conflict: f" in refused(box, "undo", first)
    for arguments, expected in ([], after_first), ([], after_second), ([second[:8]], after_first), ([first], files):
        aasm(box, "undo", *arguments)
        assert tree(box) == expected
    assert "Nothing of run" in aasm(box, "undo", first) and tree(box) == files


def test_some_paths_and_then_the_rest(box, files):
    change(box, "rm -r d/empty d/plain; echo new >n; mkdir -p x/y; echo z >x/y/z")
    assert "nothing is changed or held at" in refused(box, "undo", "--", "absent")
    aasm(box, "undo", "--", "d", "x/y/z")
    assert (box.project / "d/plain").exists() and (box.project / "n").exists() and not (box.project / "x/y/z").exists()
    aasm(box, "undo")
    assert tree(box) == files


EDITS = {
    "written": "echo mine >>d/plain",
    "replaced": "echo mine >t; mv t d/plain",
    "removed": "rm d/plain",
    "its mode": "chmod 600 d/plain",
    "made a link": "rm d/plain; ln -s ../f d/plain",
}


@on_native_too
@pytest.mark.parametrize("edit", EDITS)
@pytest.mark.parametrize("when", ["after", "during", "between two writes"])
def test_what_the_user_changed_is_a_conflict(box, files, edit, when):
    job = "echo job >>d/plain; echo new >n"
    if when == "after":
        change(box, job)
        box.host(EDITS[edit])
    else:
        around_a_host_change(box, job, EDITS[edit], "echo job >>d/plain" if "two" in when else "", UNDOABLE)
    mine = tree(box)
    assert "conflict: d/plain" in refused(box, "undo")
    aasm(box, "undo", "--", "n")
    assert "n" not in tree(box) and tree(box).get("d/plain") == mine.get("d/plain")


@on_native_too
@pytest.mark.parametrize(
    "job, edit",
    [("touch -h d/plain", "rm d/plain"), (">lock; rm lock", "echo mine >lock"), ("mkdir d || :", "chmod 700 d")],
)
def test_a_path_that_only_the_user_changed_is_no_conflict(box, files, job, edit):
    around_a_host_change(box, f"{job}; echo new >n", edit, "", UNDOABLE)
    mine = tree(box)
    aasm(box, "undo")
    assert mine.pop("n") and mine.pop("up") and tree(box) == mine


@on_native_too
def test_the_users_other_work_is_left_alone(box, files):
    around_a_host_change(box, "rm .hidden", "echo mine >m; echo mine >d/plain", "echo job >>d/plain", UNDOABLE)
    aasm(box, "undo")
    assert box.host("cat m d/plain .hidden") == "mine\nmine\nfirst\n"


def test_a_new_directory_stays_for_the_users_file_in_it(box, files):
    change(box, "mkdir new; echo job >new/job; rm d/plain")
    box.host("echo mine >new/mine")
    assert "conflict: new" in refused(box, "undo")
    result = json.loads(aasm(box, "undo", "--skip-conflicts", "--json"))
    assert [(found["path"], found["conflict"]) for found in result["conflicts"]] == [("new", "not_empty")]
    assert box.host("ls new; cat d/plain") == "mine\nplain\n"


@on_native_too
def test_a_refreshed_index_is_no_conflict_and_a_changed_one_is(box, repository):
    index = box.project / ".git/index"
    change(box, "git add -A; git commit -qm job")
    written = index.read_bytes()
    box.host("touch -d @1000 .gitignore; git status >/dev/null")
    assert index.read_bytes() != written
    aasm(box, "undo")
    assert tree(box) == repository
    change(box, "git add a")
    box.host("git add untracked")
    assert "conflict: .git/index" in refused(box, "undo")


def test_no_link_that_the_job_left_is_followed(box, files):
    target = box.write(box.outside / "plain", "outside\n")
    change(box, f"rm -r d; ln -s {box.outside} d; rm f; ln -s {target} f")
    aasm(box, "undo")
    assert tree(box) == files and os.listdir(box.outside) == ["plain"] and target.read_text() == "outside\n"


def test_times_attributes_and_holes_come_back(box):
    box.host("truncate -s 1G sparse; echo x >f; touch -d @1000 f")
    os.setxattr(box.project / "f", "user.kept", b"yes")
    change(box, "echo y >f; rm f; echo y >sparse", flags=["--max-undo-bytes=1M"])
    aasm(box, "undo")
    status = (box.project / "sparse").stat()
    assert (status.st_size, status.st_blocks) == (1 << 30, 0)
    assert (box.project / "f").stat().st_mtime == 1000 and os.getxattr(box.project / "f", "user.kept") == b"yes"


@on_native_too
def test_a_file_that_cannot_be_saved_is_not_changed(box):
    large = box.write("large", b"x" * (2 << 20))
    result = box.sh("echo y >large; rm -f large; echo y >small", flags=[*UNDOABLE, "--max-undo-bytes=1M"])
    assert "raise --max-undo-bytes, or pass --no-undo" in result.stderr
    assert large.stat().st_size == 2 << 20 and (box.project / "small").exists()
    change(box, "echo y >large", flags=["--max-undo-bytes=3M"])
    assert large.stat().st_size == 2


def test_a_full_state_directory_fails_the_write(box):
    large = box.write("large", b"x" * (2 << 20))
    state = box.mkdir(box.home / ".aasm")
    mount = f"mount -t tmpfs -o size=1m,mode=700,uid={state.stat().st_uid if AS_ROOT else 0} none {state}"
    result = box.with_private_mounts(mount, box.command("sh", "-c", "echo y >large", flags=UNDOABLE))
    assert result.returncode and "make room in" in result.stderr and large.stat().st_size == 2 << 20


def test_copies_are_private_and_the_oldest_are_pruned(box):
    for name in "abc":
        box.write(name, b"x" * (400 << 10))
    runs = [change(box, f"rm {name}", flags=["--max-undo-bytes=1M"]) for name in "abc"]
    assert [entry.name[-36:] for entry in entries(box)] == runs[1:]
    assert stat.S_IMODE(entries(box)[0].stat().st_mode) == 0o700
    assert box.sh(f"ls {entries(box)[0]}", flags=["--read", box.home]).returncode
    assert "nothing is kept to undo" in refused(box, "undo", runs[0])
    key, time, run = entries(box)[0].name.split("-", 2)
    entries(box)[0].rename(entries(box)[0].with_name(f"{key}-{int(time) - 15 * 86400 * 10**6:016}-{run}"))
    latest = change(box, "echo x >n")
    assert [entry.name[-36:] for entry in entries(box)] == [runs[2], latest]


@on_native_too
def test_a_killed_run_can_be_undone_and_a_running_one_cannot(box, files):
    script = "rm -r d; exec 3>>f; echo x >&3; : >up; read line"
    process = box.start(*box.command("sh", "-c", script, flags=UNDOABLE), stdin=-1)
    wait_for((box.project / "up").exists)
    assert "still going on" in refused(box, "undo")
    process.kill()
    process.communicate()
    aasm(box, "undo")
    assert tree(box) == files


@on_native_too
@pytest.mark.parametrize("clone, git_directory", [("", "main/.git"), ("--bare", "main")])
def test_the_git_directory_of_a_linked_worktree_is_covered(box, clone, git_directory):
    library, main = make_repository(box), box.outside / "main"
    box.host(f"rm -rf ./* .git; git clone -q {clone} {library} {main}; git -C {main} worktree add -qb work $PWD")
    state = "git branch -v; git status -s; git stash list"
    first = box.host(state)
    change(box, "echo job >>a; git commit -qam job; git branch other; echo more >>a; git stash -q; echo last >>a")
    shown = aasm(box, "diff")
    assert shown.count("diff --git") == 1 and f"/{git_directory}: " in shown
    aasm(box, "undo")
    assert box.host(state) == first
    failed = box.sh("git branch other; exit 1", flags=["--workspace-tx"])
    assert f"which leaves out {box.outside / git_directory}" in failed.stderr


@pytest.mark.parametrize("flags", [[], ["--review"]])
def test_the_history_follows_a_project_that_is_renamed(box, files, flags):
    change(box, "echo x >f; rm d/plain; echo x >made", flags)
    former = box.project
    for place in (box.home / "moved", box.home / "moved again"):
        box.project = box.project.rename(place)
        assert "+x" in aasm(box, "diff", cwd=place)
    if flags:
        aasm(box, "apply", cwd=place)
    assert tree(box) != files
    aasm(box, "undo", cwd=place)
    assert tree(box) == files and not former.exists()


def test_explain_finds_the_run_of_a_project_that_was_renamed(box, files):
    change(box, "echo x >f")
    (run,) = aasm(box, "receipt", "list", "--jq", ".[].run_id").split()
    box.ok("true", cwd=box.outside)
    box.project = box.project.rename(box.home / "moved")
    assert aasm(box, "explain", "--jq", ".run_id", cwd=box.project).strip() == run
    assert aasm(box, "receipt", "list", "--here", "--jq", ".[].run_id", cwd=box.project).split() == [run]


@pytest.mark.parametrize("flag, command", [("--undoable", "undo"), ("--review", "apply")])
def test_a_refused_removal_of_the_event_stream_is_no_change(box, flag, command):
    box.sh("rm e; echo x >made", flags=[flag, "--events=e"])
    aasm(box, command)
    assert (box.project / "made").exists() == (command == "apply") and "denial" in (box.project / "e").read_text()


def test_a_copy_of_a_project_does_not_take_its_history(box, files):
    change(box, "echo x >f")
    box.host("cp -a . ~/copy")
    assert box.bare(box.aasm, "undo", cwd=box.home / "copy").returncode == 1
    aasm(box, "undo")
    assert tree(box) == files


@pytest.mark.parametrize("flags", [[], ["--workspace-tx"]])
@pytest.mark.parametrize("name", ["f", "d/plain"])
def test_a_change_of_only_extended_attributes_is_applied_and_undone(box, files, name, flags):
    def attributes():
        return {key: os.getxattr(box.project / name, key) for key in os.listxattr(box.project / name)}

    os.setxattr(box.project / name, "user.old", b"1")
    script = f"import os; os.removexattr('{name}', 'user.old'); os.setxattr('{name}', 'user.new', b'2')"
    change(box, f'python3 -Sc "{script}"; echo x >made', flags)
    assert attributes() == {"user.new": b"2"}
    box.host(f"{box.aasm} diff | git apply --reverse --check")
    aasm(box, "undo")
    assert attributes() == {"user.old": b"1"} and tree(box) == files
