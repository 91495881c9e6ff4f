"""--learn and `aasm policy learn`, for files."""

import os
import socket

import pytest

from harness import NS, SANDLOCK, SECRET, Listener, on_backends, on_native_too, succeeded
from learning import granted, last_run, learn, learn_from, run_again
from live import Job
from records import store


@pytest.fixture
def wide(box):
    return ["--read", "/", "--write", box.home, "--write", box.outside]


def failure(box, *arguments):
    result = box.bare(box.aasm, "policy", "learn", *arguments)
    assert (result.returncode, result.stdout) == (1, "")
    return result.stderr


@on_native_too
def test_a_static_program_is_seen(box, wide):
    data, other = box.write(box.outside / "data/in", "used"), box.write(box.outside / "data/other", "unused")
    script = f"{box.probe} read {data}; {box.probe} write {box.mkdir(box.home / 'out')}/result"
    result = learn_from(box, script, *wide, "--trace", "off")
    assert sorted(granted(result, "read")) == sorted([str(box.probe), str(data)])
    assert granted(result, "write") == ["~/out"] and result["policy"]["include"] == ["workspace"]
    (box.home / "out/result").unlink()
    assert run_again(box, script) == "used" and (box.home / "out/result").exists()
    assert run_again(box, f"{box.probe} read {other} || echo closed") == "closed\n"


@on_native_too
def test_learning_grants_nothing_and_marks_what_was_refused(box):
    data = box.write(box.home / "data/in", "closed")
    script = f"for a in 'read {data}' 'read {box.key}' 'write {box.outside}/new'; do {box.probe} $a || echo $?; done"
    flags = ["--read", box.probe, "--trace", "off"]
    plain = box.ok(script, flags=flags)
    assert len(plain.split()) == 3 and box.ok(script, flags=[*flags, "--learn"]) == plain
    result = learn(box)
    assert granted(result, "read") == [str(box.probe)] and not granted(result, "write")
    assert {"read ~/data/in", "read ~/.ssh", f"write {box.outside}/new"} == {r.split(":")[0] for r in result["refused"]}
    assert "# Refused, and not granted:\n#   " in result["yaml"]


@on_native_too
def test_interpreters_and_symlinks_are_covered(box, wide):
    box.write(box.outside / "v1/bin/shell", open("/bin/sh", "rb").read(), 0o755)
    box.write(box.outside / "v1/unused", "")
    box.host(f"ln -s v1 {box.outside}/current")
    box.write("tool", f"#!{box.outside}/current/bin/shell\necho ran\n", 0o755)
    result = learn_from(box, "./tool", *wide)
    assert granted(result, "read") == [f"{box.outside}/current/bin/shell", f"{box.outside}/v1/bin/shell"]
    assert run_again(box, "./tool") == "ran\n"


@on_native_too
def test_keys_and_the_whole_home_are_never_proposed(box, wide):
    for name in ("notes", "docs/a", "photos/b", ".config/tool/c", ".config/gh/hosts.yml", ".aws/credentials"):
        box.write(box.home / name, "text")
    script = "grep -rs . ~ | wc -l; cat ~/.ssh/id_ed25519; ls / /etc ~/.config; touch ~/new ~/.ssh/new ~/.config/new"
    result = learn_from(box, script, *wide, "--write", box.key.parent)
    assert result["policy"] == {"include": ["workspace"]}
    left_out = "\n".join(result["left_out"])
    assert "~/.ssh, which is a credential store" in left_out and "read in ~, since it went through all" in left_out
    assert "making ~/new" in left_out and any(line.startswith("read ~/.aws") for line in result["refused"])
    assert all(SECRET not in path.read_text() for path in store(box).iterdir())


@on_native_too
def test_folding_stops_short_of_homes_and_stores(box, wide):
    crowded = [f"{directory}/{i}" for directory in (".", ".config", ".cargo", "data") for i in range(70)]
    for name in crowded:
        box.write(box.home / name, "")
    result = learn_from(box, f"cd ~; cat {' '.join(crowded)}; echo >~/data/0", *wide)
    reads = granted(result, "read")
    assert "~/data" in reads and len(reads) == 3 * 70 + 1 and granted(result, "write") == ["~/data/0"]


def test_a_path_that_has_become_a_symlink_is_not_proposed(box, wide):
    used, kept = box.write(box.outside / "a/used", ""), box.write(box.outside / "b/kept", "")
    box.host(f"ln -s {box.key.parent} {box.outside}/keys; ln -s {box.home} {box.outside}/home")
    box.ok(f"cat {used} {kept}; stat {box.outside}/keys {box.outside}/home/", flags=["--learn", *wide])
    box.host(f"ln -sf {box.key} {used}")
    result = learn(box)
    assert granted(result, "read") == [str(kept)] and f"{used}, which has become a symlink" in result["left_out"]


@on_native_too
def test_the_scratch_and_the_cache_need_no_grant(box):
    box.mkdir(box.home / ".cache")
    model = box.write(box.home / ".cache/models/one", "model")
    script = f"d=$(mktemp -d); echo >$d/f; rm -r $d; mkdir -p ~/.cache/tool; echo >~/.cache/tool/f; cat {model}"
    result = learn_from(box, script, "--write", "/")
    assert (granted(result, "read"), granted(result, "write")) == (["~/.cache/models/one"], [])
    assert run_again(box, script) == "model"


@on_native_too
def test_a_job_that_only_reads_gets_no_workspace(box):
    box.write("src/a", "a")
    box.write("b", "b")
    result = learn_from(box, "cat src/a", "--read", "/", profile=False)
    assert result["policy"]["include"] == [] and granted(result, "read")[0].startswith("${PROJECT}")
    assert run_again(box, "cat src/a; touch b 2>/dev/null || echo closed") == "aclosed\n"


@on_native_too
def test_only_the_sockets_that_were_used_are_kept(box):
    used, unused = (Listener(socket.AF_UNIX, str(box.outside / name)) for name in "ab")
    script = f"{box.probe} unix {box.outside}/a"
    result = learn_from(box, script, "--read", box.probe, *(f"--unix-socket={box.outside}/{name}" for name in "ab"))
    assert result["policy"]["ipc"] == {"unix_sockets": [f"{box.outside}/a"]} and used.was_reached()
    run_again(box, script)
    assert used.was_reached() and not unused.was_reached()


@on_native_too
def test_several_runs_make_one_policy(box, wide):
    files = [box.write(box.home / f"data/{i}", str(i)) for i in range(4)]
    single, ids = box.write(box.home / "one/file", "4"), []
    for paths, ceiling in ((files[:2], 100), (files[2:], 200), ([single], 150)):
        box.ok(f"cat {' '.join(map(str, paths))}", flags=["--learn", *wide, "--max-open-files", ceiling])
        ids.append(last_run(box))
    box.ok(f"cat {single} || true", flags=["--learn", "--deny", "**/.env"])
    assert learn(box)["refused"] and granted(learn(box, ids[0][:8]), "read") == ["~/data/0", "~/data/1"]
    result = learn(box, *ids, last_run(box), ids[0])
    assert granted(result, "read") == ["~/data", "~/one/file"] and len(result["runs"]) == 4 and not result["refused"]
    assert result["policy"]["resources"] == {"max_open_files": 200}
    assert '    deny: ["${PROJECT}/**/.env"]  # not every run had it\n' in result["yaml"]
    assert run_again(box, f"cat {' '.join(map(str, files))} {single}") == "01234"


@on_native_too
def test_what_an_exec_uses_counts(box):
    used, unused = box.write(box.outside / "used", "text"), box.write(box.outside / "unused", "")
    job = Job(box, "--learn", "--read", used, "--read", unused)
    assert succeeded(box.bare(box.aasm, "exec", "--", "cat", used)) == "text" and job.end() == 0
    assert granted(learn(box), "read") == [str(used)]


def test_restrictions_and_variables_are_kept_but_no_secret_value(box):
    policy = box.policy(
        """
        include: [workspace]
        filesystem:
          read: {deny: ["~/private"]}
          write: {protect: ["${PROJECT}/ci"], unprotect: ["${PROJECT}/.vscode"]}
          undoable: false
        network: {denylist: [bad.test]}
        syscalls: {deny: [ptrace]}
        resources: {max_file_size_bytes: 3M, max_wall_clock_seconds: 90s}
        """
    )
    values = {"MODE": "production", "CI": "true", "N": "1", "DB_PW": "swordfish", "X": "hunter2", "MY_KEY": "letmein"}
    flags = [f"--env={name}={value}" for name, value in values.items()]
    result = learn_from(box, "true", "--policy", policy, "--env=API_TOKEN", "--env=npm_*", *flags, profile=False)
    assert result["policy"] == {
        "include": ["workspace"],
        "filesystem": {
            "read": {"deny": ["~/private"]},
            "write": {"protect": ["${PROJECT}/ci"], "unprotect": ["${PROJECT}/.vscode"]},
            "undoable": False,
        },
        "network": {"denylist": ["bad.test"]},
        "syscalls": {"deny": ["ptrace"]},
        "resources": {"max_file_size_bytes": "3M", "max_wall_clock_seconds": 90},
        "environment": {
            "allow": ["API_TOKEN", "DB_PW", "MY_KEY", "X", "npm_*"],
            "set": {"CI": "true", "MODE": "production", "N": "1"},
        },
    }
    (record,) = store(box).glob("*.learned.json")
    assert not any(value in record.read_text() for value in ("swordfish", "hunter2", "letmein", SECRET))
    assert run_again(box, "echo $MODE $CI $N $X", env={"X": "x"}) == "production true 1 x\n"


def test_no_wildcard_for_everything_is_kept(box):
    result = learn_from(box, "true", "--env=*", "--unprotect=/", env={"COLOUR": "red"})
    assert result["policy"] == {"include": ["workspace"], "environment": {"allow": ["COLOUR"]}}
    assert len(result["left_out"]) == 2 and "API_TOKEN" in result["left_out"][1]


def test_the_jobs_text_stays_text(box):
    spelled = ['a", "x', "b: #c", "[d]", "é\\n"]
    others = ["e\nnetwork: {allowlist: ['*']}", "f\x1b[2J", "g\u2028h: i", "${HOME}", "j ", "k\u202e", "l\udcff"]
    for index, name in enumerate([*spelled, *others]):
        for top in (box.outside, box.home / "closed"):
            box.write(top / str(index) / name, "")
    for index, name in enumerate([*spelled, *others]):
        paths = [top / str(index) / name for top in (box.outside, box.home / "closed")]
        box.run("sh", "-c", 'cat "$@" || true', "sh", *paths, flags=["--learn", "--read", box.outside])
        result = learn(box)
        assert granted(result, "read") == [str(paths[0])] * (name in spelled) and result["refused"]
        assert set(result["policy"]) <= {"include", "filesystem"} and bool(result["left_out"]) == (name in others)
        assert result["yaml"].replace("\n", "").isprintable()


def test_a_path_that_holds_a_secret_is_withheld(box):
    data = box.write(box.outside / SECRET, "")
    result = learn_from(box, f"cat {box.outside}/$API_TOKEN", "--read", box.outside, "--env", "API_TOKEN")
    assert not granted(result, "read") and "look like secrets" in result["lost"][0] and data.exists()
    assert SECRET not in next(store(box).glob("*.learned.json")).read_text()


@pytest.mark.parametrize("directory, is_lost", [("data/many", False), (".", True)])
def test_a_full_record_is_folded_and_says_what_it_lost(box, directory, is_lost):
    top, last = box.mkdir(box.home / directory), box.write(box.outside / "last", "")
    for index in range(4200):
        os.close(os.open(top / f"f{index}", os.O_CREAT))
    box.ok(f"cd {top}; seq -f f%g 0 4199 | xargs cat; cat {last}", flags=["--learn", "--read", "/"])
    result, printed = learn(box), box.bare(box.aasm, "policy", "learn")
    assert bool(result["lost"]) == is_lost == ("warning: not recorded" in printed.stderr)
    assert "~" not in granted(result, "read") if is_lost else granted(result, "read") == [str(last), "~/data/many"]


@on_backends(NS)
def test_calls_that_cannot_be_read_are_counted(box):
    script = "import ctypes; ctypes.CDLL(None).prctl(4, 0); open('/etc/passwd')"
    succeeded(box.python(script, flags=["--learn", "--read", box.project], profile=False))
    assert "not dumpable" in learn(box)["lost"][0]


def test_a_run_that_has_no_record_says_why(box):
    box.ok("true")
    assert "run it again with --learn" in failure(box) and "no run's id starts with" in failure(box, "zz")
    job = Job(box, "--learn")
    assert "still going" in failure(box)
    assert job.end() == 0 and succeeded(box.bare(box.aasm, "policy", "learn", "--jq", ".runs[0]")) == f"{job.id}\n"
    (record,) = store(box).glob("*.learned.json")
    assert record.stat().st_mode & 0o777 == 0o600
    for damage in ("{", '{"schema": "aasm.learned/1", "read": [1, "x"], "entries": [{"key": "a\\n", "value": 1}]}'):
        record.write_text(damage)
        assert "--learn" in failure(box)
    succeeded(box.bare(box.aasm, "receipt", "prune", "--keep", "0"))
    assert not list(store(box).iterdir())


def test_a_run_that_would_observe_nothing_is_refused(box):
    assert "--learn: " in box.refusal("--learn", "--isolation", "none")


@on_backends(SANDLOCK)
def test_sandlock_cannot_learn(box):
    assert "--learn: only the file mediator" in box.refusal("--learn")
