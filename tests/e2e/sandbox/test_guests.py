"""What has to work through a second kernel. A boot is slow, so each test asks much of one."""

import fcntl
import hashlib
import json
import os
import signal
import socket
import subprocess

import pexpect
import pytest

from harness import (
    AS_ROOT,
    GID,
    GVISOR,
    MICROVM,
    UID,
    child_named,
    on_backends,
    on_guests,
    parse_report,
    succeeded,
    wait_for,
)
from lab import web
from live import Job
from records import receipt
from repositories import FUNCTIONS, make_repository
from tool_forms import install_stand_ins, tool

pytestmark = [pytest.mark.static, pytest.mark.slow]
BOUNDARIES = {GVISOR: "userspace_kernel", MICROVM: "guest_kernel"}


def aasm(box, *arguments, **options):
    return box.bare(box.aasm, *arguments, **options)


def descendants(pid):
    children = subprocess.run(["ps", "-o", "pid=", "--ppid", str(pid)], capture_output=True, text=True).stdout.split()
    return [found for child in children for found in (int(child), *descendants(child))]


@on_guests
def test_the_program_is_the_users_and_the_record_names_the_guest(box):
    data = os.urandom(3 << 20)
    script = """id -u; id -g; pwd; umask; uname -r; sha256sum; echo kept >&7; head -c 2000000 /dev/zero >&2
        mkdir d; echo new >d/f; ln d/f d/g; ln -s f d/l; chmod 600 d/f; touch ../beside /tmp/own
        touch /usr/f 2>/dev/null
        kill -SEGV $$"""
    with open(box.write(box.base / "seventh", ""), "w") as kept:
        command = box.command("sh", "-c", script, flags=["--keep-fd=7", "--report", box.base / "report"])
        opening = ["sh", "-c", f'umask 027; exec "$@" 7>{kept.name}', "sh"]
        result = box.bare(*opening, *command, input=data, text=False, errors=None, check_sanitizer=False)
    uid, gid, directory, umask, release, digest = result.stdout.decode().splitlines()
    assert (int(uid), int(gid), directory, umask) == (UID, GID, str(box.project), "0027")
    assert digest.split()[0] == hashlib.sha256(data).hexdigest() and result.stderr.count(0) == 2000000
    assert result.returncode == 128 + signal.SIGSEGV and (box.base / "seventh").read_text() == "kept\n"
    made = (box.project / "d/l").stat()
    assert (made.st_uid, made.st_nlink, made.st_mode & 0o777, made.st_size) == (UID, 2, 0o600, 4)
    assert b"beside" in result.stderr and not (box.home / "beside").exists() and release != os.uname().release

    report, body = parse_report((box.base / "report").read_text()), receipt(box)["body"]
    facts = {fact["name"]: (fact["value"]["value"], fact["basis"]["kind"]) for fact in body["host"] if fact["value"]}
    assert (report["boundary.class"], report["boundary.guest_kernel_release"]) == (BOUNDARIES[box.backend], release)
    assert (
        facts["guest_kernel_release"] == (release, "asserted")
        and facts["platform_boundary"][0] == report["boundary.class"]
    )
    assert facts.get("accelerator") == (("tcg", "measured") if box.backend == MICROVM else None)
    assert report["backend_version"] in succeeded(box.bare(report["backend_source"], "--version"))
    assert aasm(box, "receipt", "verify").returncode == 0


@on_guests
@pytest.mark.parametrize("flags", [[], ["--deny=**/.env"]], ids=["writes-trapped", "reads-too"])
def test_git_works_and_nothing_is_left_for_the_host_to_run(box, flags):
    box.flags += flags
    make_repository(box)
    script = """echo b >b; git add b; git commit -qm b; git config user.name Other; git worktree add -q w
        git -C w commit -q --allow-empty -m w; git init -q n; cp -a n m; git -C m status -s; mkdir -p x/y; git mv a x/y
        ! git config core.fsmonitor ./run; ! (echo run >.git/hooks/pre-commit); ! (echo run >x/.envrc); ! mv .git g
        printf '[core]\\npager = ./run\\n' >>.git/config; git config user.name"""
    result = box.run("sh", "-ec", FUNCTIONS + script)
    assert succeeded(result) == "Other\n" and ".git/hooks/pre-commit" in result.stderr
    assert (
        box.host("git fsck 2>&1; git -C w log --format=%s; git -C m status -s; git status -s x")
        == "w\nb\na\nA  x/y/a\n"
    )
    assert "run" not in (box.project / ".git/config").read_text()
    assert not (box.project / ".git/hooks/pre-commit").exists() and not (box.project / "x/.envrc").exists()


@on_guests
def test_a_running_guest_takes_commands_and_its_changes_are_undone(box, lab):
    box.write("edited", "old\n")
    server, local = lab.serve(web), lab.serve(web, "127.0.0.1")
    job = Job(box, "--undoable", "--host-port", local.port, "--allow-host", "other.test")
    assert job.run(f"curl -s localhost:{local.port} svc.test:{server.port}").split() == [str(local.port)]
    succeeded(aasm(box, "allow", "svc.test"))
    assert job.run(f"curl -s svc.test:{server.port}").strip() == str(server.port)

    job.run("echo new >edited; echo theirs >shared; python3 -Sum http.server -b 127.0.0.1 8123 >/tmp/log 2>&1 &")
    job.run("until grep -qs Serving /tmp/log; do sleep 0.1; done")
    succeeded(aasm(box, "publish", "8123"))
    with lab.connect(8123) as connection:
        connection.sendall(b"GET /edited HTTP/1.0\r\n\r\n")
        assert connection.makefile().read().endswith("new\n")
    result = aasm(box, "exec", "--", "sh", "-c", "cat - /tmp/log | head -n 2; exit 3", input="typed\n")
    assert (result.returncode, result.stdout.split()[:2]) == (3, ["typed", "Serving"])
    assert aasm(box, "exec", "--", "absent").returncode == 127

    box.write("shared", "the user's\n")
    assert job.run("cat shared") == "the user's\n" or box.backend == MICROVM
    succeeded(aasm(box, "stop"))
    assert job.end() == 128 + signal.SIGTERM and "shared" in aasm(box, "undo").stderr
    succeeded(aasm(box, "undo", "--skip-conflicts"))
    assert box.host("cat edited shared") == "old\nthe user's\n"


@on_guests
def test_a_transaction_is_staged_and_a_late_network_works(box, lab):
    box.write("d/edited", "old\n")
    server, job = lab.serve(web), Job(box, "--workspace-tx")
    assert job.run("mv d e; echo more >>e/edited; cat e/edited") == "old\nmore\n" and (box.project / "d").exists()
    succeeded(aasm(box, "allow", "svc.test"))
    assert job.run(f"curl -s svc.test:{server.port}").strip() == str(server.port)
    assert job.end() == 0 and box.host("ls; cat e/edited") == "e\nold\nmore\n"


@on_guests
def test_the_terminal_has_a_size_keys_and_job_control(box):
    """A signal that comes just before a read does not end it, so the last reads have a time limit."""
    command = " ".join(box.command("bash", "job"))
    box.write(
        "job",
        """trap 'stty size; echo resized' WINCH; trap 'echo interrupted; exit 9' INT; trap 'echo continued' CONT
        tty; stty size; read -r line; echo "got $line"; while :; do read -rt 0.2; done""",
    )
    argv = [*box.as_user(), "bash", "--norc", "-i"]
    env = box.env | {"PS1": "outer>", "HISTFILE": ""}
    with pexpect.spawn(
        argv[0], argv[1:], cwd=box.project, env=env, encoding="utf-8", dimensions=(30, 200), timeout=60
    ) as shell:
        shell.sendline(command)
        shell.expect(r"/dev/pts/\d+\s+30 200")
        shell.sendline("typed")
        shell.expect_exact("got typed")
        shell.setwinsize(40, 90)
        shell.expect(r"40 90\s+resized")
        shell.sendcontrol("z")
        shell.expect("Stopped.*outer>")
        shell.sendline("fg")
        shell.expect_exact("continued")
        shell.sendintr()
        shell.expect("interrupted.*outer>")
        shell.sendline("echo status $?")
        shell.expect_exact("status 9")


@on_guests
@pytest.mark.parametrize("victim", ["supervisor", "runtime"])
def test_nothing_is_left_after_a_kill(box, victim):
    job = Job(box)
    relay = child_named(child_named(job.process.pid, "aasm-launch"), "aasm-relay")
    everything = descendants(job.process.pid)
    os.kill(job.process.pid if victim == "supervisor" else descendants(relay)[0], signal.SIGKILL)
    said = job.process.communicate()[1]
    wait_for(lambda: not any(os.path.exists(f"/proc/{pid}/ns/mnt") for pid in everything))
    assert victim == "supervisor" or (job.process.returncode == 137 and "failed while the program ran" in said)


@on_guests
def test_the_runtime_itself_can_change_no_file(box):
    """As if the guest's kernel had been broken: its own mounts are all that it has."""
    job = Job(box)
    relay = child_named(child_named(job.process.pid, "aasm-launch"), "aasm-relay")
    for pid in (relay, *descendants(relay)):
        mounts = [line.split() for line in open(f"/proc/{pid}/mountinfo")]
        assert all(fields[5].startswith("ro") for fields in mounts if str(box.project) in fields[4])
    guests_root = f"/proc/{relay}/root/dev/aasm-guest"
    assert os.listdir(f"{guests_root}/proc") == [] and os.path.isdir(f"{guests_root}{box.project}")
    assert not os.path.exists(f"{guests_root}{box.key}") and job.end() == 0


@on_backends(GVISOR)
def test_a_failed_start_and_lost_output_are_said(box):
    assert box.run("absent").returncode == 127 and box.run("/etc/passwd").returncode == 126
    with open("/dev/full", "w") as full:
        result = box.run("echo", "lost", stdout=full)
    assert result.returncode == 122 and "No space left" in result.stderr
    assert box.host(f"{' '.join(box.command('yes'))} | head -n 1") == "y\n"
    ours, theirs = socket.socketpair()
    ours.sendall(b"there\n")
    box.ok("head -n 1 <&3 >&3", flags=["--keep-fd=3"], preexec_fn=lambda: os.dup2(theirs.fileno(), 3), close_fds=False)
    assert ours.recv(10) == b"there\n"


@on_backends(GVISOR)
def test_a_hosts_socket_in_a_grant_is_out_of_reach_and_the_plan_says_why(box):
    connect = ["python3", "-Sc", "import socket; socket.socket(socket.AF_UNIX).connect('s')"]
    with socket.socket(socket.AF_UNIX) as server:
        server.bind(str(box.project / "s"))
        server.listen()
        (box.project / "s").chmod(0o777)
        succeeded(box.bare(*connect))
        assert "ConnectionRefusedError" in box.run(*connect).stderr
    assert any("only runsc" in text for text in box.plan().values())


@on_guests
def test_making_a_name_that_exists_in_a_read_only_directory_says_that_it_exists(box):
    install_stand_ins(box)
    box.write(box.home / ".local/share/claude/1.0", '#!/bin/sh\nmkdir /dev/aasm/login /dev/aasm/new 2>&1\n', 0o755)
    there, new = tool(box, "claude").stdout.splitlines()
    assert there.endswith("File exists") and new.endswith("Read-only file system")


@on_backends(GVISOR)
def test_the_guest_keeps_no_old_copy_of_a_file_that_it_wrote(box):
    make_repository(box)
    job = Job(box)
    job.run("echo '# first' >>.git/config; cp /bin/true built; mkdir many; cd many; touch $(seq 120); cd ..")
    box.host("echo '# host' >>.git/config; ./built")
    job.run("echo '# second' >>.git/config; printf '[core]\\npager = ./run\\n' >>.git/config")
    job.run("echo '# third' >>.git/config")
    assert job.end() == 0
    assert (box.project / ".git/config").read_text().endswith("# first\n# host\n# second\n# third\n")


@on_backends(GVISOR)
@pytest.mark.parametrize("trap", ["", "trap 'exit 0' TERM;"], ids=["dies", "exits"])
def test_a_signal_ends_a_run_whose_output_nobody_reads(box, trap):
    """The output is more than the relay takes, so the rest is still in the guest when the program ends."""
    reader, writer = os.pipe()
    fcntl.fcntl(writer, fcntl.F_SETPIPE_SZ, 1 << 16)
    script = f"{trap} head -c 350000 /dev/zero; touch full; sleep 600 & wait"
    process = box.start(*box.command("sh", "-c", script), stdout=writer)
    wait_for((box.project / "full").exists, 60)
    process.terminate()
    if trap:
        wait_for(lambda: process.terminate() or process.poll() is not None, 60)
    assert process.wait(60) in (128 + signal.SIGTERM, -signal.SIGTERM)
    os.close(reader), os.close(writer)


@pytest.mark.skipif(not AS_ROOT, reason="needs root")
@on_backends(GVISOR)
@pytest.mark.parametrize("flags, uid", [([], 0), (["--user", UID], UID)])
def test_root_can_start_one(box, flags, uid):
    box.project.chmod(0o777)
    result = box.sh("id -u; touch made", flags=flags, root=True, env={"HOME": str(box.base)})
    assert succeeded(result) == f"{uid}\n" and (box.project / "made").stat().st_uid == uid


def considered(plan):
    count = int(plan["backend_selection.considered_count"])
    return [plan[f"backend_selection.considered.{index}.id"] for index in range(count)]


def test_a_floor_selects_a_guest_and_is_never_lowered(box, guest_runtimes):
    def floor(*boundaries):
        return "--policy", box.policy(f"isolation: {{boundaries: [{', '.join(boundaries)}]}}")

    assert box.plan(*floor("userspace_kernel", "guest_kernel"))["backend_id"] == GVISOR
    assert considered(box.plan(*floor("shared_host_kernel", "userspace_kernel"))) == ["aasm-ns"]
    assert considered(box.plan("--isolation=userspace-kernel")) == [GVISOR]
    assert "isolation.boundaries" in box.refusal(*floor("guest_kernel"), "--isolation=userspace-kernel")
    assert "runsc" in box.refusal(*floor("userspace_kernel"), env={"AASM_RUNSC": "/absent/runsc"})
    assert "drop one" in box.refusal("--isolation=microvm", "--isolation-backend=aasm-ns")


def test_emulation_has_to_be_asked_for(box, guest_runtimes):
    if not box.bare("test", "-w", "/dev/kvm").returncode:
        pytest.skip("this user has KVM")
    assert "--vm-emulate" in box.refusal("--isolation=microvm")
    (found,) = [
        entry for entry in json.loads(aasm(box, "doctor", "--json").stdout)["backends"] if entry["id"] == MICROVM
    ]
    assert not found["available"] and "/dev/kvm" in found["reason"]


@pytest.mark.parametrize(
    "answer, words",
    [("runsc version 0.0~20221219.0", "cannot run rootless"), ("hello", "does not answer --version")],
)
def test_a_runsc_that_is_known_not_to_work_is_refused(box, answer, words):
    fake = box.write(box.outside / "runsc", f"#!/bin/sh\necho {answer}\n", 0o755)
    assert words in box.refusal("--isolation=userspace-kernel", env={"AASM_RUNSC": str(fake)})
    assert "could have replaced it" in box.refusal(
        "--isolation=userspace-kernel", "--write", box.outside, env={"AASM_RUNSC": str(fake)}
    )


@pytest.mark.parametrize("named", ["/absent/virtiofsd", "/usr/bin/true"])
def test_a_wrong_virtiofsd_is_refused_if_it_was_named(box, guest_runtimes, named):
    assert "AASM_VIRTIOFSD" in box.refusal("--isolation=microvm", "--vm-emulate", env={"AASM_VIRTIOFSD": named})
