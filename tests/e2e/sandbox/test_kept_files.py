"""What a job writes outside its grants is refused, or kept and named."""

import os
import stat
import time
from pathlib import Path

import pytest

from harness import AS_ROOT, GID, SECRET, UID, listed, on_native_too, succeeded


def keep(box, script, **options):
    """Returns stderr, the report, and a function from a path that the job wrote to its copy."""
    result, report = box.reported("sh", "-ec", script, **options)
    succeeded(result)
    return result.stderr, report, lambda path: Path(report["kept.directory"] + str(path))


@pytest.mark.parametrize(
    "project, written",
    [
        ("home/project", "home/report.md"),
        ("home/project", "home/out/a/b/.hidden"),
        ("home/project", "home/go/src/main.go"),
        ("home/src/app", "home/src/notes.md"),
        ("home/src/app", "home/src/.env"),
        ("home/src/team/app", "home/src/other/notes.md"),
        ("home/.config/editor", "home/.config/notes.md"),
        ("home/.local/src/app", "home/.local/src/out/notes.md"),
        ("work/app", "work/notes.md"),
        ("work/app", "notes.md"),
    ],
)
def test_a_file_beside_the_project_or_in_the_home_is_kept_and_named(box, project, written):
    """The box lies in /tmp, so the last two are beside a project there."""
    path = box.base / written
    script = f"mkdir -p {path.parent}; echo work >{path}"
    said, report, copy_of = keep(box, script, cwd=box.mkdir(box.base / project), flags=["--quiet"])
    assert copy_of(path).read_text() == "work\n" and not path.exists()
    assert listed(report, "kept.path") == [str(path)]
    assert said.count("\n") == 1 and str(path) in said and report["kept.directory"] in said


@on_native_too
def test_the_home_keeps_only_what_the_job_wrote(box):
    box.write(box.home / ".npmrc", "ignore-scripts=true\n")
    data = box.write(box.home / "data/input.csv", "")
    _, report, copy_of = keep(box, "echo work >~/report.md; echo x >~/.bash_history", flags=["--read", data])
    assert listed(report, "kept.path") == [str(box.home / "report.md")]
    assert copy_of(box.home / "report.md").read_text() == "work\n"


def test_a_file_above_another_grant_is_kept(box):
    data = box.write(box.home / "data/sets/input.csv", "")
    _, report, _ = keep(box, "echo x >~/data/sets/output.csv", flags=["--read", data])
    assert listed(report, "kept.path") == [str(data.with_name("output.csv"))]


def test_the_rest_of_the_root_refuses(box):
    project = "/srv/team/app"
    paths = "../notes /srv/notes /notes /etc/notes /var/notes /dev/notes /var/lib/notes"
    command = box.command("sh", "-c", f"for p in {paths} inside; do touch $p 2>&- && echo $p; done")
    script = f"mount -t tmpfs none /srv; mkdir -p -m 777 {project}; cd {project}"
    assert succeeded(box.with_private_mounts(script, command)) == "inside\n"


@pytest.mark.parametrize("project", ["home/project", "home/.config/editor", "home/go/src/app"])
def test_what_tools_leave_and_what_aasm_made_is_passed_over(box, project):
    granted = box.write(box.home / "data/file", "x")
    (box.home / "link").symlink_to(granted)
    script = """cd; mkdir -p go/pkg/mod go/bin .m2/repository .config/x .local/share/x Downloads /tmp/build
                touch go/pkg/mod/a go/bin/a .m2/repository/a .config/x/a .local/share/x/a .lesshst
                touch /tmp/a /tmp/build/a /var/tmp/a /dev/shm/a; mkfifo pipe; cat link"""
    said, report, _ = keep(box, script, cwd=box.mkdir(box.base / project), flags=["--read", box.home / "link"])
    assert (said, report["kept.files"]) == ("", "0") and not (box.home / ".aasm/kept").exists()


def test_copies_are_private_and_follow_no_symlink(box):
    script = """cd; ln -s ~/.ssh/id_ed25519 key; ln -s ~/.ssh keys
                mkdir closed; echo work >closed/file; chmod 0 closed/file closed; echo x >tool; chmod 777 tool"""
    _, report, copy_of = keep(box, script)
    assert copy_of(box.home / "closed/file").read_text() == "work\n"
    assert os.readlink(copy_of(box.key.parents[1] / "key")) == str(box.key) and copy_of(box.home / "keys").is_symlink()
    assert box.bare("grep", "-rq", SECRET, report["kept.directory"]).returncode == 1
    assert stat.S_IMODE(copy_of(box.home / "tool").stat().st_mode) == 0o700
    assert box.host("find ~/.aasm/kept ! -type l -perm /077") == ""
    assert box.sh(f"ls {report['kept.directory']}", flags=["--read", box.home]).stdout == ""


@pytest.mark.parametrize("bare", ["", "--bare"])
def test_git_takes_no_kept_directory_for_a_repository(box, bare):
    script = f"git init -q {bare} ~/other; git -C ~/other config alias.planted '!echo ran'; git -C ~/other planted"
    _, _, copy_of = keep(box, script)
    assert box.bare("git", "-C", copy_of(box.home / "other"), "planted").stdout == ""
    assert "planted" in copy_of(box.home / "other" / ("config" if bare else ".git.kept/config")).read_text()


def test_a_name_stays_text(box):
    said, _, copy_of = keep(box, r"""echo x >~/"$(printf 'a\033[2J\nb')" """)
    assert said.count("\n") == 1 and "\033" not in said and copy_of(box.home / "a\033[2J\nb").exists()


def test_what_is_too_large_or_too_deep_is_named_as_lost_and_the_rest_is_kept(box):
    deep = "d/" * 70
    said, report, copy_of = keep(box, f"cd; truncate -s 1T big; mkdir -p {deep}; touch {deep}f; echo work >small")
    assert f"lost (a run can keep at most 256 MiB): {box.home}/big, {box.home}/d/d/" in said
    assert report["kept.lost_files"] == "2" and copy_of(box.home / "small").read_text() == "work\n"


def test_many_files_are_all_kept_and_counted(box):
    said, report, copy_of = keep(box, "cd; touch $(seq 150)")
    assert "and 145 more" in said and report["kept.files"] == "150" and len(os.listdir(copy_of(box.home))) == 150


def test_with_no_state_directory_the_loss_is_named(box):
    result = box.sh("echo x >~/report.md", env={"AASM_STATE_DIR": "/usr/nowhere"})
    assert f"lost (the state directory cannot be used; set AASM_STATE_DIR): {box.home}/report.md" in result.stderr


def test_a_run_that_is_killed_keeps_its_files(box):
    result, report = box.reported("sh", "-c", "echo work >~/report.md; sleep 60 & kill -9 $$")
    assert result.returncode == 137 and listed(report, "kept.path") == [str(box.home / "report.md")]


def test_the_store_is_pruned_by_age_and_by_size(box):
    def earlier(days, size):
        name = time.strftime("%Y%m%dT%H%M%SZ-abcdef", time.gmtime(time.time() - days * 86400))
        path = box.write(box.home / ".aasm/kept" / name / "file", "")
        os.truncate(path, size)
        return path

    files = [earlier(15, 1), earlier(13, 600 << 20), earlier(1, 600 << 20)]
    box.ok("true")
    assert [path.exists() for path in files] == [False, True, True]
    _, _, copy_of = keep(box, "touch ~/new")
    assert [path.exists() for path in files] == [False, False, True] and copy_of(box.home / "new").exists()


@pytest.mark.skipif(not AS_ROOT, reason="the tests are not running as root")
def test_another_users_files_are_kept(box):
    _, _, copy_of = keep(box, "umask 77; echo work >~/report.md", flags=["--user", f"{UID}:{GID}"], root=True)
    assert copy_of(box.home / "report.md").read_text() == "work\n"
