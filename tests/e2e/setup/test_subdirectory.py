"""Started in a subdirectory, a job has the whole work tree."""

import pytest

from harness import on_native_too

STEPS = """pwd -P | sed 's|.*/||'; echo 2 >f; git commit -qam two; git show --name-only --format=; echo 3 >f
           git stash -q; git status --short; git checkout -q HEAD~1; git checkout -q -
           git stash pop -q; git status --short; cat ../../top"""


@pytest.fixture
def part(box):
    box.host("git init -q; mkdir -p packages/a; echo 1 | tee top .envrc >packages/a/f; git add -A; git commit -qm one")
    return box.project / "packages/a"


@on_native_too
@pytest.mark.parametrize("linked", [False, True])
def test_git_gives_the_result_that_it_gives_bare(box, part, linked):
    box.host("cp -a . ../bare; git worktree add -q ../linked")
    start = box.home / "linked/packages/a" if linked else part
    result = box.sh(STEPS, cwd=start)
    assert result.stdout == box.host(STEPS, cwd=box.home / "bare/packages/a")
    cure = "--workdir . grants only this directory"
    assert result.stderr == f"aasm: granting the whole work tree, {start.parents[1]}; {cure}\n"


@on_native_too
def test_the_top_keeps_its_protections(box, part):
    script = """cd ../..; echo x >top; echo x >.envrc; echo x >.git/hooks/post-commit
                git config core.pager x; mv .git moved"""
    box.sh(script, cwd=part)
    assert box.host("cat top .envrc; ls .git/hooks | grep -v sample || git config core.pager || true") == "x\n1\n"


def test_the_cache_and_the_held_versions_are_the_projects(box, part):
    box.ok("echo kept >~/.cache/file; echo 2 >../../.envrc", cwd=part)
    assert box.ok("cat ~/.cache/file .envrc") == "kept\n2\n"


def test_workdir_keeps_the_grant_narrow(box, part):
    result = box.sh("cat f ../../top", flags=["--workdir", "."], cwd=part)
    assert result.stdout == "1\n" and "whole work tree" not in result.stderr


@pytest.mark.parametrize("repository, ceiling", [("", ""), ("..", ""), ("work", "work")])
def test_it_climbs_to_no_home_and_past_no_ceiling(box, repository, ceiling):
    box.host(f"git init -q ~/{repository}")
    beside = box.write(box.home / "work/notes", "notes\n")
    env = {"GIT_CEILING_DIRECTORIES": ceiling and str(box.home / ceiling)}
    start = box.mkdir(box.home / "work/app")
    assert box.sh(f"cat {beside}", cwd=start, env=env).stdout == ""
    box.host("git init -q ~/work")
    assert box.ok(f"cat {beside}", cwd=start) == "notes\n"


def test_a_deny_at_any_depth_covers_the_whole_project(box, part):
    command = "cat ../../top"
    assert box.sh(command, cwd=part, flags=["--deny=**/top"]).stdout == ""
    assert box.sh(command, cwd=part, flags=["--deny=./**/top"]).stdout == "1\n"
