"""What is read of git at launch: the top repository, and the user's settings."""

import os

import pytest

from harness import SECRET


@pytest.fixture
def repository(box):
    box.write("file", "content")
    box.host("git init -q; git add -A; git commit -qm first")
    box.write(".git/hooks/pre-commit", "#!/bin/sh\n", 0o755)
    return box.project


@pytest.fixture
def worktree(box, repository):
    box.host("git worktree add -q ../linked")
    return box.home / "linked"


def is_held(box, path, **options):
    """Tries to change, replace and remove a file, and checks that only the boundary stops it."""
    before = path.read_bytes()
    assert box.bare("test", "-w", path).returncode == 0
    box.sh(f"echo x >>{path}; echo x >new; mv -f new {path}; rm -f {path}", **options)
    return path.exists() and path.read_bytes() == before


def test_init_add_and_commit_with_the_users_identity(box):
    result = box.sh("git init -q && echo x >file && git add -A && git commit -qm first")
    assert (result.returncode, result.stderr) == (0, "")
    assert box.host("git log --format='%an <%ae>'") == "Test User <user@example.test>\n"


def test_identity_and_ignores_are_carried_from_the_users_config(box, repository):
    box.write(
        box.home / ".gitconfig",
        f"""\ufeff[user]\r\n name = "Zoë \\"Z\\" #1" ; comment\r\n email = home@example.test\r
[includeIf "gitdir:~/project/"]\n path = work.inc\n[includeIf "gitdir:~/other/"]\n path = other.inc
[http]\n extraHeader = {SECRET}\n[core]\n excludesFile = ~/ignores\n""",
    )
    box.write(box.home / "work.inc", "[user]\nemail = work@example.test\n")
    box.write(box.home / "other.inc", "[user]\nemail = other@example.test\n")
    box.write(box.home / "ignores", "*.local\n")
    assert SECRET not in box.ok("touch a.local b; git add -A; git commit -qm second; git config --list")
    assert box.host("git log -1 --format='%an <%ae>'; git ls-files") == 'Zoë "Z" #1 <work@example.test>\nb\nfile\n'


@pytest.mark.parametrize(
    "name", [".git/hooks/pre-commit", ".git/config", ".envrc", ".vscode/tasks.json", ".claude/settings.json"]
)
def test_what_the_host_would_execute_stays_read_only(box, repository, name):
    path = repository / name if name.startswith(".git/") else box.write(name, "original")
    assert is_held(box, path)
    assert not is_held(box, repository / "file")


@pytest.mark.parametrize("name", [".git", ".git/hooks"])
def test_git_directories_cannot_be_renamed_away(box, repository, name):
    assert box.sh(f"mv {name} {name}-old").returncode != 0
    assert (repository / ".git/hooks/pre-commit").exists()
    box.ok(f"mv {name} {name}-old", flags=["--write", "."], profile=False)


def test_hooks_and_config_that_live_elsewhere_are_protected(box, repository):
    hook, included = box.write("tools/hooks/pre-commit", "", 0o755), box.write("team.gitconfig", "")
    box.host("git config core.hooksPath tools/hooks; git config include.path ../team.gitconfig")
    assert is_held(box, hook) and is_held(box, included)


def test_a_symlinked_hooks_directory_is_pinned(box, repository):
    box.host("mv .git/hooks hooks; ln -s ../hooks .git/hooks")
    box.sh("rm .git/hooks")
    assert os.readlink(repository / ".git/hooks") == "../hooks" and is_held(box, repository / "hooks/pre-commit")


def test_commit_in_a_linked_worktree(box, repository, worktree):
    result = box.sh(f"echo x >new && git add -A && git commit -qm second && ! cat {repository}/file", cwd=worktree)
    assert result.returncode == 0 and "aasm:" not in result.stderr
    assert box.host("git log -1 --format='%an %s' linked") == "Test User second\n"
    for path in (
        worktree / ".git",
        repository / ".git/config",
        repository / ".git/hooks/pre-commit",
        repository / ".git/worktrees/linked/commondir",
        repository / ".git/worktrees/linked/gitdir",
    ):
        assert is_held(box, path, cwd=worktree)


def test_commit_in_a_submodule_whose_config_is_protected(box, repository):
    box.host("git init -q; git commit -q --allow-empty -m first", cwd=box.outside)
    box.host(f"git -c protocol.file.allow=always submodule add -q {box.outside} libs/sub")
    box.ok("git commit -q --allow-empty -m second", cwd=repository / "libs/sub")
    for path in (repository / ".git/modules/libs/sub/config", repository / "libs/sub/.git"):
        before = path.read_text()
        box.sh(f"echo x >>{path}; echo x >new; mv -f new {path}")
        assert path.read_text() == before


@pytest.mark.parametrize("pointer", ["{repository}/.git", "{repository}/.git/worktrees/linked", "forged"])
def test_a_planted_git_file_grants_nothing(box, repository, worktree, pointer):
    box.write(box.outside / ".git", f"gitdir: {pointer.format(repository=repository)}\n")
    box.write(box.outside / "forged/gitdir", f"{box.outside}/.git\n")
    box.write(box.outside / "forged/commondir", f"{repository}/.git\n")
    assert box.sh(f"cat {repository}/.git/HEAD", cwd=box.outside).stdout == ""
    assert box.ok(f"cat {repository}/.git/HEAD", cwd=worktree) != ""


def test_status_is_clean_inside_during_and_after_a_kill(box, repository):
    before = sorted(repository.rglob("*"))
    process = box.start(*box.command("sh", "-c", "git status --porcelain --ignored; echo ready; sleep 60"))
    assert process.stdout.readline() == "ready\n"
    assert box.host("git status --porcelain --ignored") == ""
    process.kill()
    assert process.communicate()[0] == ""
    assert box.host("git status --porcelain --ignored") == "" and sorted(repository.rglob("*")) == before


def test_the_script_behind_a_linked_hook_is_protected(box, repository):
    script = box.write("scripts/pre-push", "#!/bin/sh\n", 0o755)
    box.host("ln -s ../../scripts/pre-push .git/hooks/pre-push")
    assert is_held(box, script)


def test_a_hooks_path_from_the_worktree_config_is_protected(box, repository):
    hook = box.write("hooks/pre-commit", "", 0o755)
    box.host("git config extensions.worktreeConfig true; git config --worktree core.hooksPath hooks")
    assert is_held(box, hook)


def test_a_repository_that_cannot_be_read_refuses_the_launch(box, repository):
    assert box.sh("chmod 0 .git").returncode != 0
    box.host("chmod 0 .git")
    assert "which hooks to protect" in box.refusal()


HOOKS_PATH = "[core]\n\thooksPath = hooks\n"


def includes(box, directory, count):
    """That many files, of which the last names the hooks."""
    box.write(directory / "last", HOOKS_PATH)
    return "[include]\n" + "".join(f"path = absent-{index}\n" for index in range(count - 1)) + "path = last\n"


@pytest.mark.parametrize("file", [".git/config", "../.gitconfig"], ids=["repository", "user"])
@pytest.mark.parametrize(
    "text, within, beyond, reason",
    [
        (includes, 200, 300, "after 256 other config files"),
        (lambda _, __, size: f'[a "{"x" * size}"]\nb = c\n{HOOKS_PATH}', 1000, 2000, "section name of more than"),
        (lambda _, __, size: f"#{'x' * size}\n{HOOKS_PATH}", 1000, 1 << 20, "larger than 1 MiB"),
        (lambda _, __, byte: f"#{byte}\n{HOOKS_PATH}", "x", "\0", "NUL byte"),
    ],
    ids=["files", "section", "size", "nul"],
)
def test_a_config_past_a_limit_refuses_the_launch(box, repository, file, text, within, beyond, reason):
    hook, config = box.write("hooks/pre-commit", "", 0o755), repository / file
    before = config.read_text()
    config.write_text(before + text(box, config.parent, within))
    assert box.ok("echo started") and is_held(box, hook)
    config.write_text(before + text(box, config.parent, beyond))
    assert box.host("git config core.hooksPath") == "hooks\n" and reason in box.refusal()


def test_configs_that_include_each_other_are_read_once(box, repository):
    hook = box.write("hooks/pre-commit", "", 0o755)
    box.write(".git/other", f'[includeIf "onbranch:absent"]\npath = config\npath = other\n{HOOKS_PATH}')
    box.host("git config include.path other")
    assert box.ok("echo started") and is_held(box, hook)


@pytest.mark.parametrize("directory", ["hooks", "worktrees"])
def test_a_git_directory_with_too_many_entries_refuses_the_launch(box, repository, directory):
    box.host(f"mkdir -p .git/{directory}; cd .git/{directory}; seq 1025 | xargs mkdir")
    assert f".git/{directory} has more than 1024 entries" in box.refusal()


@pytest.mark.parametrize("depth, width", [(17, 1), (1, 1025)])
def test_too_many_submodules_refuse_the_launch(box, repository, depth, width):
    text = "".join(f'[submodule "{index}"]\nurl = x\n' for index in range(width))
    for level in range(depth):
        box.write(f".git/{'modules/0/' * level}config", text)
    assert "has submodules beyond" in box.refusal()


def test_a_denied_ignore_file_is_not_carried_in(box):
    box.host(f"git config --global core.excludesFile {box.write(box.outside / 'ignores', SECRET)}")
    assert box.sh("cat ~/.config/git/ignore", flags=["--deny", box.outside]).stdout == ""
    assert box.ok("cat ~/.config/git/ignore") == SECRET


def test_a_worktree_that_is_out_of_sight_is_not_pruned(box, repository, worktree):
    box.sh("git worktree prune")
    assert is_held(box, repository / ".git/worktrees/linked/HEAD")
    assert box.host("git status --porcelain", cwd=worktree) == ""
