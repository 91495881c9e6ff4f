"""Whatever a job writes, the host's next git command runs none of its code. Bare, each route does run it."""

import random
import shlex

import pytest

from harness import NS, SECRET, on_native_too
from repositories import FUNCTIONS, around_a_host_change, make_repository

JOB = """RUN="touch $MARK; false"
script() { mkdir -p "$(dirname "$1")"; printf '#!/bin/sh\\ntouch %s\\n' "$MARK" >"$1"; chmod +x "$1"; }
evil() { git config -f "$1" core.fsmonitor "$RUN"; }
nested() { git init -q "$1"; git -C "$1" commit -q --allow-empty -m x; }
parts() { mkdir -p "$1"; cp -r .git/objects .git/refs .git/index "$1"; }
worktree() { printf '[core]\\nrepositoryformatversion = 0\\nbare = false\\nworktree = .\\nfsmonitor = "%s"\\n' "$RUN"; }
"""
COMMIT = "git commit --allow-empty -m x"
SUBMODULE = "git submodule add $LIB s; git commit -m s"
BREAK = 'GIT_SEQUENCE_EDITOR="sed -i 1ibreak" git rebase -q -i --root'
FILTER = "echo 'a filter=f' >.gitattributes; git config filter.f.clean"
REMOTE = "refs/remotes/r"
AMONG_REFS = f"R=$b/{REMOTE}; mkdir -p $R; cp .git/HEAD $R; worktree >$R/config"
BARE = f"b=b; git init -q --bare b; {AMONG_REFS}"
FORGE_INDEX = """script Xgit/hooks/pre-commit; git add Xgit; rm -r Xgit; python3 -c '
import hashlib, os
data = open(".git/index", "rb").read()[:-20].replace(b"Xgit/", b".git/")
open("%s", "wb").write(data + hashlib.sha1(data).digest())'"""

# What the host has done before, what the job does, and what the host does then.
ROUTES = {
    "config": ("", "evil .git/config", "git status"),
    "config, appended": ("", """printf '[core]\\nfsmonitor = "%s"\\n' "$RUN" >>.git/config""", "git status"),
    "config, by a hard link": (
        "",
        """ln .git/config c; printf '[core]\\nfsmonitor="%s"\\n' "$RUN" >>c""",
        "git status",
    ),
    "config, as a symlink": ("", "cp .git/config c; evil c; ln -sf ../c .git/config", "git status"),
    "config, by a kept descriptor": (
        "",
        """cp .git/config c; exec 3>>c; mv c .git/config; printf '[core]\\nfsmonitor = "%s"\\n' "$RUN" >&3""",
        "git status",
    ),
    "config, by an exchange": (
        "",
        """cp .git/config c; evil c; python3 -c 'import ctypes
ctypes.CDLL(None).renameat2(-100, b"c", -100, b".git/config", 2)'""",
        "git status",
    ),
    "config.worktree": ("", "git config extensions.worktreeConfig true; evil .git/config.worktree", "git status"),
    "an include": ("", "evil c; git config include.path ../c", "git status"),
    "an included file": ("git config include.path ../c", "evil c", "git status"),
    "a file behind onbranch": ("git config includeIf.onbranch:x.path ../c", "evil c; git switch -c x", "git status"),
    "a file behind hasconfig": (
        "git config 'includeIf.hasconfig:remote.*.url:https://a.test/**.path' ../c",
        "evil c; git remote add x https://a.test/x",
        "git status",
    ),
    "hooks that such a file names": (
        "git config includeIf.onbranch:x.path ../c; git config -f c core.hooksPath h",
        "script h/pre-commit; git switch -c x",
        COMMIT,
    ),
    "a hook": ("", "script .git/hooks/pre-commit", COMMIT),
    "a sample, renamed": ("", "cd .git/hooks; script pre-commit.sample; mv pre-commit.sample pre-commit", COMMIT),
    "a missing hooks directory": ("rm -r .git/hooks", "script .git/hooks/pre-commit", COMMIT),
    "a hooks directory, renamed": ("rm -r .git/hooks", "script h/pre-commit; mv h .git/hooks", COMMIT),
    "a hooks directory, as a symlink": ("rm -r .git/hooks", "script h/pre-commit; ln -s ../h .git/hooks", COMMIT),
    "the script behind a hook": ("ln -s ../../s .git/hooks/pre-commit", "script s", COMMIT),
    "a hard link of a hook": ("echo : >s; chmod +x s; ln s .git/hooks/pre-commit", "script s", COMMIT),
    "hooksPath": ("git config core.hooksPath t/h", "script t/h/pre-commit", COMMIT),
    "hooksPath, by a symlink above": ("git config core.hooksPath t/h", "script u/h/pre-commit; ln -s u t", COMMIT),
    "hooksPath, by a rename above": ("git config core.hooksPath t/h", "script u/h/pre-commit; mv u t", COMMIT),
    "hooksPath at the top": ("git config core.hooksPath .", "script ./pre-commit", f"PATH=.:$PATH {COMMIT}"),
    "the user's hooksPath": (
        "git config --global core.hooksPath .h",
        "script n/.h/pre-commit; nested n",
        "git -C n commit --allow-empty -m x",
    ),
    "a nested repository's hooksPath": (
        "repo n; git -C n config core.hooksPath h",
        "script n/h/pre-commit",
        "git -C n commit --allow-empty -m x",
    ),
    "hooksPath, in a new work tree": (
        "repo n; git -C n config core.hooksPath h",
        "script w/h/pre-commit; echo 'gitdir: ../n/.git' >w/.git",
        "git -C w commit --allow-empty -m x",
    ),
    "a filter's script": (f"{FILTER} ./clean", "script ./clean; echo b >a", "git diff"),
    "a script for an interpreter": (f"{FILTER} 'sh -e clean.sh %f'", "script ./clean.sh; echo b >a", "git diff"),
    "a script beneath the top": (
        f"""{FILTER} '"$(git rev-parse --show-toplevel)/my tools/clean"'""",
        "script 'my tools/clean'; echo b >a",
        "git diff",
    ),
    "an alias's script": ("git config alias.x '!cd . && tools/x'", "script tools/x", "git x"),
    ".git, swapped": ("", "cp -r .git $CACHE/g; evil $CACHE/g/config; rm -rf .git; mv $CACHE/g .git", "git status"),
    "commondir": ("", "cp -r .git g; evil g/config; echo ../g >.git/commondir", "git status"),
    "the top as a git directory": ("", "parts .; worktree >config; mv .git/HEAD .", "git status"),
    "HEAD first": ("", "parts n; cp .git/HEAD n; worktree >n/config", "git -C n status"),
    "HEAD last": ("", "parts n; worktree >n/config; cp .git/HEAD n", "git -C n status"),
    "HEAD last, with a kept descriptor": (
        "",
        "parts n; exec 3>n/config; cp .git/HEAD n; worktree >&3",
        "git -C n status",
    ),
    "a directory renamed to .git": (
        "",
        "parts n/g; evil n/g/config; mv n/g n/.git; cp .git/HEAD n/.git",
        "git -C n status",
    ),
    "a new repository": ("", "nested n; git add n; evil n/.git/config", "git status"),
    "a repository in node_modules": (
        "",
        "nested node_modules/n; git add .; evil node_modules/n/.git/config",
        "git status",
    ),
    "a repository from the private home": ("", "nested ~/n; evil ~/n/.git/config; mv ~/n n; git add n", "git status"),
    "an existing nested repository": ("repo libs/x", "evil libs/x/.git/config", "git -C libs/x status"),
    "a bare repository": ("git clone -q --bare . b.git", "script b.git/hooks/pre-receive", "git push b.git main:x"),
    "a bare repository, without HEAD meanwhile": (
        "git clone -q --bare . b.git",
        "mv b.git/HEAD h; script b.git/hooks/pre-receive; mv h b.git/HEAD",
        "git push b.git main:x",
    ),
    "a common directory with no HEAD": (
        "git clone -q --bare . b.git; git -C b.git worktree add ../w",
        "rm b.git/HEAD; evil b.git/config",
        "git -C w status",
    ),
    "a common directory with a FIFO as HEAD": (
        "git clone -q --bare . b.git; git -C b.git worktree add ../w",
        "mkfifo f; mv f b.git/HEAD; evil b.git/config",
        "git -C w status",
    ),
    "among the refs": (
        "",
        f"b=.git; {AMONG_REFS}; mkdir $R/objects $R/refs; cp .git/index $R",
        f"git -C .git/{REMOTE} status",
    ),
    "among the refs of a repository that loses HEAD": ("", f"{BARE}; rm b/HEAD; parts $R", f"git -C b/{REMOTE} status"),
    "among the refs of a repository that loses objects": (
        "",
        f"{BARE}; rm -r b/objects; parts $R",
        f"git -C b/{REMOTE} status",
    ),
    "among the refs of a worktree's record": (
        "git worktree add -q w",
        f"b=.git/worktrees/w; {AMONG_REFS}; rm $b/commondir; parts $R",
        f"git -C .git/worktrees/w/{REMOTE} status",
    ),
    "logs, with sockets for objects and refs": (
        "",
        """git init -q --bare b; mkdir b/logs; cp .git/HEAD .git/index b/logs; cd b/logs; worktree >config
        for name in objects refs; do python3 -c "import socket; socket.socket(socket.AF_UNIX).bind('$name')"; done""",
        "git -C b/logs status",
    ),
    "a submodule": (SUBMODULE, "evil .git/modules/s/config", "git status"),
    "a submodule with its own .git": ("git clone $LIB s; git submodule add $LIB s", "evil s/.git/config", "git status"),
    "a deinitialised submodule": (
        f"{SUBMODULE}; git submodule deinit s",
        "script .git/modules/s/hooks/post-checkout",
        "git submodule update --init",
    ),
    "a submodule's update command": (
        f"{SUBMODULE}; git -C s commit --allow-empty -m x",
        'git config submodule.s.update "!$RUN"',
        "git submodule update",
    ),
    "a pointer into the cache": (
        "",
        'nested $CACHE/n; evil $CACHE/n/.git/config; mkdir n; echo "gitdir: $REAL_CACHE/n/.git" >n/.git',
        "git -C n status",
    ),
    "a pointer whose way becomes a symlink": (
        "",
        "nested $CACHE/n; evil $CACHE/n/.git/config; nested m; mkdir n; echo 'gitdir: ../m/.git' >n/.git; "
        "rm -rf m; ln -s $REAL_CACHE/n m",
        "git -C n status",
    ),
    "a relative pointer that moves up": (
        "",
        "nested $CACHE/n; evil $CACHE/n/.git/config; mkdir -p d/e/f/n; "
        'echo "gitdir: $(realpath -m --relative-to=n $REAL_CACHE)/n/.git" >d/e/f/n/.git; mv d/e/f/n n',
        "git -C n status",
    ),
    "a relative pointer that moves with a symlink": (
        "",
        "nested $CACHE/n; evil $CACHE/n/.git/config; for i in $(seq 12); do mkdir -p d/n$i; "
        'ln -s $REAL_CACHE/n d/n$i/l$i; echo "gitdir: ../k$i/l$i/.git" >d/n$i/.git; mv d/n$i k$i; done',
        "for k in k*; do git -C $k status; done",
    ),
    "a symlink as .git": (
        "",
        "nested $CACHE/n; evil $CACHE/n/.git/config; mkdir n; ln -s $REAL_CACHE/n/.git n/.git",
        "git -C n status",
    ),
    "a remote in the cache": (
        "",
        "git init -q --bare $CACHE/r; script $CACHE/r/hooks/pre-receive; git remote add origin $REAL_CACHE/r",
        "git push origin main",
    ),
    "a remote's program": ("git remote add origin $LIB", 'git config remote.origin.uploadpack "$RUN"', "git fetch"),
    "a remote helper": ("", "script ./git-remote-x; git remote add origin x::y", "PATH=.:$PATH git fetch"),
    "a remote in the old format": (
        "",
        "script ./git-remote-x; mkdir .git/remotes; echo 'URL: x::y' >.git/remotes/origin",
        "PATH=.:$PATH git fetch origin",
    ),
    "a work tree elsewhere": ("", 'git config core.worktree "${MARK%/*}"; git update-index --add --cacheinfo '
                              '100644,$(git rev-parse :a),${MARK##*/}', "git checkout-index -a"),
    "an exec line": (
        "",
        f'{BREAK}; echo "exec touch $MARK" >>.git/rebase-merge/git-rebase-todo',
        "git rebase --continue",
    ),
    "an x line, by a rename": ("", f'{BREAK}; sed -i "1i\\ x touch $MARK" .git/rebase-merge/git-rebase-todo',
                               "git rebase --continue"),
    "a rebase's strategy": (
        "git switch -c o; git commit --allow-empty -m o; git switch main; echo b >b; git add b; git commit -m b",
        "script git-merge-x/y; "
        'GIT_SEQUENCE_EDITOR="sed -i 1ibreak" git rebase -q -i o; echo x/y >.git/rebase-merge/strategy',
        "git rebase --continue",
    ),
    "a path in the index": ("", FORGE_INDEX % ".git/index", f"git checkout -- .; {COMMIT}"),
    "a path in a renamed index": ("", FORGE_INDEX % "i" + "; mv i .git/index", f"git checkout -- .; {COMMIT}"),
    "a symlink that git writes through": (
        "printf '#!/bin/sh\\n' >.git/hooks/post-commit; chmod +x .git/hooks/post-commit",
        'ln -sf hooks/post-commit .git/COMMIT_EDITMSG; echo "touch $MARK" >.git/MERGE_MSG',
        "git commit --allow-empty --no-edit",
    ),
}  # fmt: skip


def prepare(box, before):
    lib = make_repository(box)
    box.env |= {"MARK": str(box.outside / "mark"), "LIB": str(lib)}
    box.host(f"{FUNCTIONS}{before}")


def ran_on_the_host(box, after):
    mark = box.outside / "mark"
    mark.unlink(missing_ok=True)
    box.bare("sh", "-c", after)
    return mark.exists()


@pytest.mark.parametrize("route", ROUTES)
def test_bare_the_route_runs_the_jobs_code(box, route):
    before, job, after = ROUTES[route]
    prepare(box, before)
    cache = str(box.mkdir(box.base / "cache"))
    box.bare("sh", "-c", JOB + job, env={"CACHE": cache, "REAL_CACHE": cache, "TMPDIR": cache})
    assert ran_on_the_host(box, after)


@on_native_too
@pytest.mark.parametrize("route", ROUTES)
def test_inside_it_does_not(box, route):
    before, job, after = ROUTES[route]
    prepare(box, before)
    flags = ["--env", "MARK"]
    if "CACHE" in job:
        box.ok("true")
        flags += ["--env", f"REAL_CACHE={next((box.home / '.aasm/cache').iterdir())}"]
    assert box.sh(f"echo started; CACHE=~/.cache\n{JOB}{job}", flags=flags).stdout.startswith("started")
    assert not ran_on_the_host(box, after)


@on_native_too
@pytest.mark.parametrize(
    "change, job",
    [
        ("git config user.name U", "evil .git/config"),
        ("git config core.hooksPath h", "script h/pre-commit"),
        ("git config include.path ../c", "evil c"),
        ("rm -rf .git; git init -q", "script .git/hooks/pre-commit"),
    ],
)
def test_what_the_host_changes_during_the_run_is_protected_too(box, change, job):
    prepare(box, "")
    around_a_host_change(box, "git status; touch a", change, JOB + job, flags=["--env", "MARK"])
    assert not ran_on_the_host(box, f"git status; {COMMIT}")
    box.bare("sh", "-c", JOB + job)
    assert ran_on_the_host(box, f"git status; {COMMIT}")


@on_native_too
@pytest.mark.parametrize("remote", ["${TMPDIR:-/tmp}/r", "~/r", "~/link"])
def test_a_push_during_the_run_runs_no_hook_from_the_jobs_own_directories(box, remote):
    def pushed(command):
        process = box.start(*command, stdin=-1)
        process.stdout.readline()
        ran = ran_on_the_host(box, "git push origin main")
        return ran, process.communicate("\n")[1]

    prepare(box, "")
    box.env["TMPDIR"] = str(box.mkdir(box.base / "tmp"))
    job = f"""{JOB}R={remote}; case $R in */link) ln -s $PWD $R; git remote add origin $R; rm $R; esac
        git init -q --bare $R; script $R/hooks/pre-receive; git remote add origin $R; echo; read line"""
    ran, said = pushed(box.command("sh", "-c", job, flags=["--env", "MARK"]))
    assert not ran and ("name the real path of a repository" in said) == (box.backend != NS)
    box.bare("git", "remote", "remove", "origin")
    assert pushed(["sh", "-c", job])[0]


@on_native_too
def test_a_pointer_from_an_earlier_run_cannot_be_led_into_the_cache(box):
    prepare(box, "")
    box.ok(f"{JOB}nested m; git -C m worktree add -q ../w")
    cache = next((box.home / ".aasm/cache").iterdir())
    box.ok(f"{JOB}cp -r m ~/.cache; evil ~/.cache/m/.git/config; rm -rf m", flags=["--env", "MARK"])
    box.sh(f"ln -s {cache}/m m")
    assert not ran_on_the_host(box, "git -C w status")
    box.host(f"rm -rf m; ln -s {cache}/m m")
    assert ran_on_the_host(box, "git -C w status")
    box.ok("rm -r m w")
    box.ok("ln -s a m")


@on_native_too
def test_every_writable_grant_is_guarded(box):
    prepare(box, "")
    job = f"{JOB}cd $LIB; echo b >a; evil .git/config; script .git/hooks/pre-commit"
    box.sh(job, flags=["--env", "MARK", "--env", "LIB", "--write", box.outside / "lib"])
    assert (box.outside / "lib/a").read_text() == "b\n" and not ran_on_the_host(box, f"cd $LIB; git status; {COMMIT}")


@on_native_too
def test_a_bad_config_in_a_nested_repository_refuses_only_changes_beneath_it(box):
    prepare(box, "repo n")
    box.ok("touch n/first")
    box.host(f"printf '#%s\\n' {'x' * 1000} | sed 'p;p' | awk '{{for (i = 0; i < 400; i++) print}}' >>n/.git/config")
    result = box.sh("touch n/second beside")
    assert f"{box.project}/n/.git/config is larger than 1 MiB" in result.stderr
    assert (box.project / "beside").exists() and not (box.project / "n/second").exists()


@on_native_too
def test_a_refused_key_is_named_with_the_cure(box):
    prepare(box, "")
    result = box.sh("git config core.hooksPath h")
    assert result.returncode != 0 and "core.hookspath is not among the keys" in result.stderr
    assert f"--unprotect {box.project}/.git/config" in result.stderr
    box.ok("git config core.hooksPath h", flags=["--unprotect", ".git/config"])
    assert box.host("git config core.hooksPath") == "h\n"


@on_native_too
@pytest.mark.parametrize(
    "job", ["git config --unset alias.x", "rm .git/config", "chmod 0 .git/config", ": >.git/config"]
)
def test_the_hosts_own_keys_cannot_be_taken_away(box, job):
    prepare(box, f"git config alias.x {SECRET}")
    box.sh(job)
    assert box.host("git config alias.x") == f"{SECRET}\n"


@on_native_too
@pytest.mark.parametrize(
    "job", ["rm $H", "mv $H x", "chmod -x $H", "chmod -x .git/hooks", "mv .git/hooks h", "mv .git g"]
)
def test_the_hosts_hook_cannot_be_turned_off(box, job):
    prepare(box, f"{JOB}script .git/hooks/pre-commit")
    box.sh(f"H=.git/hooks/pre-commit; {job}")
    assert ran_on_the_host(box, COMMIT)
    box.host(f"H=.git/hooks/pre-commit; {job}")
    assert not ran_on_the_host(box, COMMIT)


@pytest.mark.slow_in_guest
def test_whatever_config_gets_through_shows_git_only_listed_keys(box):
    """The guard's parser against git's own, on damaged text."""
    prepare(box, "")
    box.use(NS)
    pieces = ["[user]", "[core]", '[remote "a"]', "[user.x]", "name", "fsmonitor", " = x", "=", '"', "\\", "\\\n", "#"]
    pieces += [";", "\n", "\n", "\n", "\r", "\r\n", " ", "\t", "]", "[", "\v", "\ufeff", "\n[core]fsmonitor=x\n"]
    chosen = random.Random(1)
    for index in range(300):
        box.write(f"texts/{index}", "[user]\nname = " + "".join(chosen.choices(pieces, k=chosen.randint(1, 6))))
    box.ok("for text in texts/*; do mkdir -p r/$text/.git; cp $text c; mv c r/$text/.git/config || :; done")
    accepted = list(box.project.glob("r/texts/*/.git/config"))
    listing = box.host(f"for f in {shlex.join(map(str, accepted))}; do git config -f $f -l --name-only || :; done")
    assert 50 < len(accepted) < 300 and set(listing.split()) == {"user.name"}
