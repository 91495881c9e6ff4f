"""Changes that are applied, discarded or undone in parts, or after other runs."""

import pytest

from harness import succeeded
from history import UNDOABLE, aasm, change, refused, tree
from repositories import make_repository


def review(stage, script):
    """Returns the run's id."""
    result = stage.sh(script, "--review")
    succeeded(result)
    assert "workspace_tx." not in result.stderr
    return result.stderr.split("aasm diff ")[1].split(";")[0]


@pytest.mark.parametrize("verb", [["discard"], ["apply", "--protected"]])
def test_an_earlier_transaction_is_taken_only_by_its_id(box, stage, verb):
    earlier = review(stage, "echo work >made")
    box.ok("echo run >.envrc")
    assert aasm(box, *verb).split()[1:] == [".envrc"]
    assert earlier in refused(box, *verb)
    assert aasm(box, "apply", earlier) == "Applied made\n"


def test_diff_shows_what_the_next_apply_writes(box, stage):
    review(stage, "echo first >a; echo second >b")
    aasm(box, "apply", "--", "a")
    shown = aasm(box, "diff")
    assert "+second" in shown and "+first" not in shown


HALVES = {"HEAD": "echo 'ref: refs/heads/x' >d/HEAD", "config": "printf '[core]\\nfsmonitor=run\\n' >d/config"}
both_orders = pytest.mark.parametrize("old, new", [("HEAD", "config"), ("config", "HEAD")])


@both_orders
def test_a_part_of_a_transaction_cannot_complete_a_git_directory(box, stage, old, new):
    box.host(f"mkdir -p d/objects d/refs; {HALVES[old]}")
    review(stage, f"rm d/{old}; {HALVES[new]}")
    assert "unchecked git directory" in refused(box, "apply", "--", f"d/{new}")
    aasm(box, "discard", "--", f"d/{old}")
    assert "--protected" in refused(box, "apply")


@both_orders
def test_an_undo_cannot_complete_a_git_directory(box, old, new):
    box.ok(f"mkdir -p d/objects d/refs; {HALVES[old]}")
    first = tree(box)
    change(box, f"rm d/{old}; {HALVES[new]}")
    assert "unchecked git directory" in refused(box, "undo", "--", f"d/{old}")
    aasm(box, "undo")
    assert tree(box) == first
    removal = change(box, f"rm d/{old}")
    box.ok(HALVES[new])
    assert "unchecked git directory" in refused(box, "undo", removal)


@pytest.mark.parametrize("write", [HALVES["config"], "echo run >d/hooks/update"])
def test_a_head_comes_back_only_with_what_was_beside_it(box, write):
    box.host("git init -q --bare d; echo : >d/hooks/update")
    first = tree(box)
    change(box, f"rm d/HEAD; {write}", flags=["--unprotect", box.project / "d"])
    assert "unchecked git directory" in refused(box, "undo", "--", "d/HEAD")
    aasm(box, "undo")
    assert tree(box) == first


def test_a_wrecked_submodule_comes_back_whole(box):
    library = make_repository(box)
    box.host(f"git -c protocol.file.allow=always submodule -q add {library} lib; git init -q --bare bare")
    first = tree(box)
    change(box, "rm -rf ./* .git || true")
    for _ in range(3):
        aasm(box, "undo")
    assert tree(box) == first


def test_a_repository_that_the_job_made_stays_once_the_user_has_committed(box):
    commit = "git add .; git -c user.name=n -c user.email=e@e.test commit -qm"
    change(box, f"git init -q; echo 1 >a; {commit} job")
    box.host(f"echo 2 >b; {commit} user")
    assert refused(box, "undo").count("conflict:") == 1
    aasm(box, "undo", "--skip-conflicts")
    assert box.host("git fsck; git log --format=%s; ls") == "user\njob\nb\n"


def test_one_undo_takes_back_every_part_that_was_applied(box, stage):
    box.host("echo old >a; echo old >b; echo old >c")
    first = tree(box)
    review(stage, "echo 1 >a; rm b; echo 3 >c; mkdir d; echo 4 >d/e; echo 5 >d/f")
    for part in (["a", "d/e"], ["b"], []):
        aasm(box, "apply", "--", *part)
    applied = tree(box)
    aasm(box, "undo")
    assert tree(box) == first
    aasm(box, "undo")
    assert tree(box) == applied != first


@pytest.mark.parametrize("flags", [UNDOABLE, ["--review"]])
@pytest.mark.parametrize("beside", ["touch made", "true"])
def test_protected_paths_that_were_applied_are_undone_with_their_run(box, flags, beside):
    box.host("echo old >.envrc; chmod 750 .envrc; mkdir .idea; echo old >.idea/gone")
    first = tree(box)
    box.ok(f"{beside}; echo new >.envrc; rm .idea/gone; mkdir .vscode; echo new >.vscode/tasks.json", flags=flags)
    aasm(box, "apply", "--protected")
    applied = tree(box)
    aasm(box, "undo")
    assert tree(box) == first
    aasm(box, "undo")
    assert tree(box) == applied != first


@pytest.mark.parametrize("beside", ["touch made", "true"])
def test_an_undo_names_what_stays_held(box, beside):
    run = change(box, f"{beside}; echo run >.envrc")
    assert f"aasm discard {run[:8]}" in box.bare(box.aasm, "undo").stderr


def test_each_undo_names_the_run_before(box):
    runs = [change(box, f"echo {number} >>f") for number in range(3)]
    assert aasm(box, "undo").split()[-1] == runs[1][:8]
    assert aasm(box, "undo", runs[1]).split()[-1] == runs[0][:8]
    assert "before" not in aasm(box, "undo", runs[0]) and not tree(box)
    change(box, "touch a")
    aasm(box, "undo")
    later = change(box, "touch b")
    assert "before" not in aasm(box, "undo", later)
