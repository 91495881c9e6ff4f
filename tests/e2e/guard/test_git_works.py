"""Git's everyday commands leave the host what they leave when run bare."""

import re

import pytest

from harness import NS, on_native_too
from repositories import FUNCTIONS, make_repository

SUBMODULE = "git submodule -q add $LIB s; git commit -qm s"
TWO_COMMITS = "for n in b c; do echo $n >$n; git add $n; git commit -qm $n; done"

# What the host has done before, and what the job does.
COMMANDS = {
    "init": ("rm -rf .git", "git init -q; git add -A; git commit -qm first"),
    "init, of several kinds": (
        "",
        "git init -q --bare b.git; git init -q --shared n; git init -q --object-format=sha256 s; repo s; "
        "git init -q --separate-git-dir g w; git init -q",
    ),
    "clone": ("", "git clone -q $LIB c; git clone -q --mirror $LIB m; git clone -q --shared c d; git clone -q . e"),
    "a clone that is renamed, and one that is removed": ("", "git clone -q $LIB c; mv c d; git clone -q d e; rm -rf e"),
    "a copy of a repository": ("repo n", "cp -a n m; mkdir t; tar -c n | tar -x -C t"),
    "push -u": ("", "git remote add origin $REMOTE; git switch -qc work; git push -qu origin work; git fetch -q"),
    "remotes": (
        "",
        "git remote add a https://a.test/x.git; git remote add b git@b.test:x.git; git remote rename a c; "
        "git remote set-url c ssh://c.test/x; git remote remove b",
    ),
    "branches": (
        "git remote add origin $LIB; git -C $LIB branch config; git -C $LIB branch hooks/x; git fetch -q; "
        "git remote set-head origin main",
        "git branch -q --track t origin/main; git branch -m t u; git branch -c u v; git branch -qD v; "
        "git update-ref -d refs/remotes/origin/config; git update-ref -d refs/remotes/origin/hooks/x; git fetch -q",
    ),
    "identity": ("", "git config user.name Other; git commit -q --allow-empty -m x"),
    "submodule add": ("", "git $LOCAL submodule -q add $LIB libs/hooks; git commit -qm s"),
    "submodule update --init": (f"{SUBMODULE}; git submodule -q deinit s", "git $LOCAL submodule -q update --init"),
    "a clone with submodules": (SUBMODULE, "git $LOCAL clone -q --recurse-submodules . c"),
    "a clone with submodules that is renamed": (SUBMODULE, "git $LOCAL clone -q --recurse-submodules . c; mv c d"),
    "submodule deinit": (SUBMODULE, "git submodule -q deinit s"),
    "a submodule that moves": (SUBMODULE, "git mv s t; git commit -qm t"),
    "absorbgitdirs": ("git clone -q $LIB s; git submodule -q add $LIB s", "git submodule -q absorbgitdirs"),
    "sparse-checkout": (
        "mkdir x y; touch x/f y/f; git add .; git commit -qm x",
        "git sparse-checkout set x; git sparse-checkout add y; git sparse-checkout set --sparse-index y",
    ),
    "worktrees": (
        "git worktree add -q old",
        "git worktree add -q w; git -C w commit -q --allow-empty -m w; git worktree add -q x; git worktree remove x; "
        "git worktree move w v; git worktree remove old; git worktree prune",
    ),
    "gc": (TWO_COMMITS, "git gc -q --prune=now; git repack -qad; git pack-refs --all; git fsck"),
    "stash": ("", "echo b >a; echo n >n; git stash -qu; git stash pop -q"),
    "rebase": (TWO_COMMITS, "git rebase -q -f --root; git rebase -q -X ours --onto HEAD~2 HEAD~"),
    "rebase -i, with sed": (TWO_COMMITS, "GIT_SEQUENCE_EDITOR='sed -i 1d' git rebase -q -i HEAD~2"),
    "rebase -i, with an editor that writes in place": (
        TWO_COMMITS,
        """GIT_SEQUENCE_EDITOR='f() { text=$(sed 1d "$1"); echo "$text" >"$1"; }; f' git rebase -q -i HEAD~2""",
    ),
    "a rebase that the host began": (
        f"{TWO_COMMITS}; GIT_SEQUENCE_EDITOR='sed -i 1ibreak' git rebase -q -i -x true HEAD~2",
        "git rebase --continue",
    ),
    "cherry-pick": (TWO_COMMITS, "git switch -qc x HEAD~2; git cherry-pick -x --strategy=recursive main~ main"),
    "each kind of index": (
        TWO_COMMITS,
        "git update-index --index-version 4; git add -N .; git update-index --split-index; git rm -q b; "
        "git update-index --no-split-index --untracked-cache; git -c index.threads=2 rm -q c; git status",
    ),
}
STATE = """find . -name HEAD -not -path '*/logs/*' -not -path '*/refs/*' | sort | while read -r head; do
  d=${head%/HEAD}; echo "$d"; cat "$head" "$d/config" "$d/config.worktree" "$d/commondir" "$d/gitdir" 2>/dev/null || :
  git --git-dir="$d" log --all --format='%an %s%d' | sort; git --git-dir="$d" ls-files -st
done
find . -name .git -type f | sort | xargs -r cat
find . -not -path '*/objects/*' -not -name 'sharedindex.*' -printf '%p %y %m\\n' | sort"""


def prepare(box, before):
    lib = make_repository(box)
    box.env |= {"LIB": str(lib), "REMOTE": str(box.outside / "remote.git")}
    box.host(f"git init -q --bare $REMOTE\n{before}")
    return ["--env", "LIB", "--env", "REMOTE", "--read", lib, "--write", box.outside / "remote.git"]


def state(box):
    return re.sub("[0-9a-f]{40}", "ID", box.host(STATE))


@on_native_too
@pytest.mark.parametrize("command", COMMANDS)
def test_the_host_gets_what_a_bare_run_gives_it(box, command):
    before, job = COMMANDS[command]
    flags = prepare(box, FUNCTIONS + before)
    box.host(f"cp -a {box.project} {box.base}/project; cp -a $REMOTE {box.base}/remote")
    result = box.run("sh", "-ec", FUNCTIONS + job, flags=[*flags, "--fail-on-denial"])
    assert result.returncode == 0 and "aasm:" not in result.stderr, result.stderr
    inside = state(box)
    box.host(f"rm -rf {box.project} $REMOTE; mv project {box.project}; mv remote $REMOTE", cwd=box.base)
    box.host(f"git status >/dev/null 2>&1 || :\n{FUNCTIONS}{job}")
    assert inside == state(box)


@on_native_too
def test_gc_keeps_a_worktree_that_it_cannot_see(box):
    prepare(box, "git worktree add -q ../far; git -C ../far commit -q --allow-empty -m far; git branch -q keep far~")
    box.host("touch -d '1 year ago' .git/worktrees/far/*; git worktree add -q ../gone; rm -r ../gone")
    before = sorted((box.project / ".git/worktrees/far").rglob("*"))
    box.ok("git gc -q --prune=now; git worktree prune")
    assert sorted((box.project / ".git/worktrees/far").rglob("*")) == before
    assert box.host("git log -1 --format=%s; git status --porcelain", cwd=box.home / "far") == "far\n"
    assert not (box.project / ".git/worktrees/gone").exists()


@on_native_too
def test_a_linked_worktree_tracks_and_has_submodules(box):
    flags = prepare(box, f"{SUBMODULE}; git worktree add -q ../linked; git remote add origin $REMOTE")
    job = "git $LOCAL submodule -q update --init; git commit -q --allow-empty -m x; git push -qu origin linked"
    box.ok(FUNCTIONS + job, flags=[*flags, "--fail-on-denial"], cwd=box.home / "linked")
    assert box.host("git rev-parse --abbrev-ref @{u}; cat s/a", cwd=box.home / "linked") == "origin/linked\na\n"


@on_native_too
def test_a_rebase_with_exec_lines_runs_them_inside_or_says_why_not(box):
    prepare(box, TWO_COMMITS)
    result = box.sh("git rebase -q -x 'echo x >>log' HEAD~2")
    if box.backend == NS:
        assert (result.returncode, (box.project / "log").read_text()) == (0, "x\nx\n") and "aasm:" not in result.stderr
        assert not (box.project / ".git/rebase-merge").exists()
    else:
        assert result.returncode != 0 and "exec lines" in result.stderr and not (box.project / "log").exists()


@on_native_too
def test_a_commit_to_a_shared_repository_works(box):
    box.host("chmod g+s .; git init -q --shared=group; mkdir d; echo x >d/f")
    box.ok("git add d; git commit -qm x")
    assert box.host("git ls-files; find .git/objects -type d ! -perm -2070") == "d/f\n"
