"""What a person sees on a terminal."""

import fcntl
import re
import time

import pexpect
import pytest

from harness import NATIVE, NS, on_backends, succeeded

COLOUR = re.compile(r"\x1b\[\d*m")


def start(box, *argv, columns=80, rows=24, env=None):
    command = [*box.as_user(), *map(str, argv)]
    options = {"cwd": box.project, "env": {**box.env, **(env or {})}, "dimensions": (rows, columns)}
    return pexpect.spawn(command[0], command[1:], encoding="utf-8", timeout=60, **options)


def shown(box, *argv, **options):
    with start(box, *argv, **options) as terminal:
        return terminal.read().replace("\r\n", "\n")


def screen(box, *argv, **options):
    """It has to fit between the command and the next prompt. Returns it on one line, with no colour."""
    lines = COLOUR.sub("", shown(box, *argv, **options)).splitlines()
    assert sum(max(1, -(-len(line) // 80)) for line in lines) <= 22, "\n".join(lines)
    assert all(len(line) <= 80 or re.search(r"^aasm: |to allow it|^\s*\S+$", line) for line in lines), lines
    assert re.search("man aasm|to less|--output text", lines[-1])
    return " ".join(" ".join(lines).split())


def dry_run(box, *flags, **options):
    return screen(box, *box.command("make", flags=["--dry-run", "--quiet", *flags]), **options)


@on_backends(NS, NATIVE)
def test_a_dry_run_says_what_the_job_can_do(box):
    text = dry_run(box)
    assert text.startswith("make would run, and") and "Write the project" in text
    assert "Reach no network Secrets no brokered secret Falls short nothing" in text
    text = dry_run(box, "--write", box.outside, "--credential=API_TOKEN@api.test:443", "--env=MY_KEY=dummy")
    assert f"Write the project, {box.outside}" in text and "Reach api.test:443" in text
    assert "API_TOKEN for api.test:443 (the job sees only a placeholder) MY_KEY (the job sees the value)" in text
    assert "dummy" not in text and box.env["API_TOKEN"] not in text


@pytest.mark.parametrize("tool", ["claude", "codex"])
@on_backends(NS, NATIVE)
def test_a_dry_run_of_a_tool_form_fits(box, tool):
    program = box.write(box.outside / "bin" / tool, "#!/bin/sh\n", 0o755)
    env = {"PATH": f"{program.parent}:/usr/bin:/bin", "ANTHROPIC_API_KEY": "dummy-key", "CODEX_API_KEY": "dummy-key"}
    text = screen(box, box.aasm, "run", *box.flags, "--dry-run", tool, env=env)
    assert "_API_KEY for api." in text and "aasm undo can take back" in text


def test_a_dry_run_does_not_make_a_weak_run_look_safe(box, no_cgroup):
    assert "Reach the host's whole network" in dry_run(box, "--no-proxy", "--allow-host=*")
    assert "Unprotected ./.envrc" in dry_run(box, "--unprotect=.envrc")
    assert "no sandbox" in dry_run(box, "--isolation=none")
    assert "would refuse" in dry_run(box, "--read=/no/such/path")
    text = dry_run(box, "--max-memory-bytes=1G", "--allow-degraded=resource")
    assert "cannot enforce all" in text and "Falls short max_memory_bytes" in text and "Ceilings" not in text


def test_a_long_list_is_cut_and_counted(box):
    text = dry_run(box, *(f"--allow-host=server-{n}.example.test" for n in range(200)))
    assert text.count(".example.test") + int(re.search(r"\.test and (\d+) more", text)[1]) == 200


def test_a_taller_terminal_shows_more(box):
    command = box.command("make", flags=["--dry-run", *(f"--allow-host=server-{n}.example.test" for n in range(30))])
    assert "server-9." not in shown(box, *command) and "server-9." in shown(box, *command, rows=50)


def test_a_crowded_dry_run_keeps_the_grants(box):
    program = box.write(box.outside / "bin/claude", "#!/bin/sh\n", 0o755)
    env = {"PATH": f"{program.parent}:/usr/bin:/bin"}
    flags = ["--read", box.mkdir(box.home / "work"), "--allow-git-push=z.test/a/b#c", "--credential=API_TOKEN@z.test"]
    text = screen(box, box.aasm, "run", "--dry-run", *flags, "claude", env=env)
    assert "Read the project, ~/work" in text and "platform.claude.com:443, z.test " in text


def test_a_dry_run_names_what_is_easy_to_miss(box):
    assert "Secrets ~/.ssh (the job can read" in dry_run(box, "--read", box.mkdir(box.home / ".ssh"))
    assert "can read what" not in dry_run(box, "--read", box.mkdir(box.home / "work"))
    assert "Reach any public server" in dry_run(box, "--allow-host=*")
    assert "no nonesuch on your PATH" in screen(box, *box.command("nonesuch", flags=["--dry-run"]))
    assert "PATH" not in screen(box, *box.command("sh", flags=["--dry-run"]))


def test_inspect_shows_what_the_job_really_got(box):
    flags = ["--env=UNSET_TOKEN", "--env=SET_TOKEN=dummy", "--credential=API_TOKEN@api.test"]
    run = box.start(*box.command("sh", "-c", "echo; read line", flags=flags), stdin=-1)
    run.stdout.readline()
    box.host(f"{box.aasm} allow later.test && {box.aasm} exec -- true")
    run.communicate("\n")
    text = screen(box, box.aasm, "receipt", "inspect")
    assert "placeholder) SET_TOKEN (the job sees the value)" in text and "UNSET_TOKEN" not in text
    assert "allowed during the run: later.test" in text and text.count("exec true") == 1


def test_inspect_shows_what_was_lifted(box):
    key = box.write(box.home / ".ssh/id_ed25519", "dummy")
    succeeded(box.run("true"))
    assert "Unprotected" not in screen(box, box.aasm, "receipt", "inspect")
    succeeded(box.run("cat", key, flags=["--unprotect=.envrc", "--read", key.parent]))
    text = screen(box, box.aasm, "receipt", "inspect")
    assert re.search(r"Unprotected \S*/\.envrc", text) and "~/.ssh (the job can read what is there)" in text
    assert re.search(r"Protections lifted:\n  \S*/\.envrc ", box.host(f"{box.aasm} receipt inspect"))


def test_inspect_shows_a_descriptor_that_was_passed_and_that_aasm_asks(box):
    succeeded(box.run("true"))
    assert not re.search("Descriptors|asks", screen(box, box.aasm, "receipt", "inspect"))
    shown(box, "sh", "-c", 'exec "$@" 7>log', "sh", *box.command("true", flags=["--ask", "--keep-fd=7"]))
    text = screen(box, box.aasm, "receipt", "inspect")
    assert "Descriptors fd 7" in text and "any server that you allow when aasm asks" in text


def test_a_pipe_and_output_get_the_whole_report(box):
    piped = succeeded(box.run("make", flags=["--dry-run"]))
    asked = shown(box, *box.command("make", flags=["--dry-run", "--output=text"]))
    assert piped.startswith("posture: ready\n") and "\x1b" not in piped + asked
    assert piped.split("schema=")[0] == asked.split("schema=")[0]


def test_explain_and_inspect_answer_first_and_keep_the_jobs_text_as_text(box):
    paths = [box.write(box.outside / f"{n}", "") for n in range(30)] + [box.write(box.outside / "z\x1b[2J\n", "")]
    box.run("cat", *paths, flags=["--allow-host=api.test", "--read", box.mkdir(box.base / "a, b")])
    text = screen(box, box.aasm, "explain")
    assert text.startswith("cat exited 1. aasm saw 31 denials.") and f"to allow it: --read {paths[29]}" in text
    assert "z\\x1b[2J\\x0a" in text and "\x1b" not in text
    text = screen(box, box.aasm, "receipt", "inspect")
    assert text.startswith("cat exited 1. The whole policy was enforced.") and "Denied 31" in text
    assert "Reach api.test" in text and f"{box.base}/a, b" in text
    (log,) = box.home.glob(".aasm/execution-receipts/*.events.jsonl")
    log.write_text(log.read_text().replace("api.test", "api.tset"))
    assert screen(box, box.aasm, "receipt", "inspect").startswith("Do not rely on this receipt")


def test_doctor_answers_first(box):
    assert COLOUR.sub("", shown(box, box.aasm, "doctor")).startswith("aasm works on this host. Runs use aasm-ns")


def test_every_help_fits(box):
    words = "run,explain,diff,apply,discard,undo,ps,logs,exec,stop,allow,revoke,publish,doctor,receipt,policy"
    for command in ["", *words.split(","), "receipt verify", "receipt summary", "policy show"]:
        assert not screen(box, box.aasm, *command.split(), "--help").startswith("Usage")
    for command in (["undo"], ["receipt", "inspect"]):
        assert shown(box, box.aasm, "help", *command) == shown(box, box.aasm, *command, "--help")
    assert max(map(len, COLOUR.sub("", shown(box, box.aasm, "run", "-h", columns=50)).splitlines())) <= 50


@pytest.mark.parametrize("env, coloured", [({}, True), ({"NO_COLOR": "1"}, False), ({"TERM": "dumb"}, False)])
def test_colour(box, env, coloured):
    for argv in ([box.aasm, "--help"], box.command("make", flags=["--dry-run"]), [box.prefix / "bin/aa-proxy", "-h"]):
        assert ("\x1b" in shown(box, *argv, env=env)) == coloured


def test_progress_shows_only_for_long_work_on_a_terminal(box):
    """The commit is held up by the lock that it takes, and so is long on any machine."""

    def transaction(name):
        return box.command("sh", "-c", f"touch {name}; echo ready; read line", flags=["--workspace-tx"])

    def lock():
        (path,) = (each for each in box.home.glob(".aasm/*lock*") if each.is_file())
        file = path.open("w")
        fcntl.lockf(file, fcntl.LOCK_EX)
        return file

    assert "\r" not in shown(box, *box.command("echo", "quick"))
    with start(box, *transaction("a")) as terminal:
        terminal.expect("ready")
        with lock():
            terminal.sendline()
            terminal.expect(r"\raasm: applying the changes: \d+ s")
        terminal.expect(r"\r {30,}\r[^\r]*=")
        terminal.expect(pexpect.EOF)
    run = box.start(*transaction("b"), stdin=-1)
    run.stdout.readline()
    with lock():
        print(file=run.stdin, flush=True)
        time.sleep(0.8)
    assert "applying" not in run.communicate()[1] and (box.project / "a").exists() and (box.project / "b").exists()


@on_backends(NATIVE)
def test_a_protection_that_a_flag_lifts_names_the_flag(box):
    """mv falls back to a second name, whose refusal only the shim records."""
    box.write(".vscode/settings.json", "{}")
    script = "mkdir -p v && mv .vscode v"
    refused = box.sh(script)
    flags = re.findall(r"to allow it: (--unprotect) (\S+)", refused.stderr)
    assert len(flags) == 2 and "no flag gets past" not in refused.stderr
    box.ok(script, flags=[word for flag in flags for word in flag])
    assert (box.project / "v/.vscode/settings.json").exists()
