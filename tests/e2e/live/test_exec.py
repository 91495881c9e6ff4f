"""aasm exec: what the caller sees, and that the program is as confined as the run's own."""

import errno
import inspect
import json
import os
import re
import signal
import socket
import subprocess

import pytest

from harness import AS_ROOT, GID, NS, REFUSED, SANDLOCK, SECRET, UID, Listener
from harness import on_backends, on_native_too, processes_with, succeeded, wait_for
from live import Job, connect, encode

DESCRIBE = """
grep -E '^(Umask|[UG]id|Groups|Cap|NoNewPrivs|Seccomp|SigBlk)' /proc/self/status
cat /proc/$$/limits /proc/$$/cgroup; readlink /proc/$$/ns/*; pwd; env | grep -v '^TERM=' | sort
"""


def command(box, *argv):
    return [box.aasm, "exec", "--", *argv]


def inside(box, script, **options):
    return box.bare(*command(box, "sh", "-c", script), **options)


def started(box, script, **options):
    """A client whose program has printed its first line, which is returned too."""
    client = box.start(*command(box, "sh", "-c", script), stdin=subprocess.PIPE, **options)
    return client, client.stdout.readline().strip()


def execs(events):
    return [(event["target"], event["detail"]) for event in events if event.get("action") == "exec" and
            event["type"] == "change"]


@on_native_too
def test_statuses_and_their_record(box):
    job = Job(box)
    box.write("data", "")
    assert inside(box, "exit 7 # an argument").returncode == 7
    assert inside(box, "kill -USR1 $$").returncode == 128 + signal.SIGUSR1
    missing, plain = box.bare(*command(box, "absent")), box.bare(*command(box, "./data"))
    assert (missing.returncode, plain.returncode) == (127, 126) and "absent" in missing.stderr
    events = job.events()
    assert [what for _, what in execs(events)[1::2]] == [
        "exec 1 exited with 7",
        "exec 2 was killed by SIGUSR1",
        "exec 3 did not start: No such file or directory",
        "exec 4 did not start: Permission denied",
    ]
    assert execs(events)[0] == ("sh", "exec 1 is started by aasm exec") and "an argument" not in json.dumps(events)
    assert box.bare(box.aasm, "exec", job.id[:6], "--", "true", cwd=box.outside).returncode == 0
    assert job.end() == 0 and box.bare(box.aasm, "receipt", "verify").returncode == 0
    assert inside(box, "true").returncode == REFUSED


def test_a_command_line_without_a_program(box):
    for arguments in ([], ["sh"], ["--"], ["abc", "sh"], ["-it", "--", "sh"]):
        assert box.bare(box.aasm, "exec", *arguments).returncode == 2


@on_backends(SANDLOCK)
def test_sandlock_declines(box):
    job = Job(box)
    result = inside(box, "touch made")
    assert result.returncode == REFUSED and "aasm-ns or aasm-native" in result.stderr
    assert job.run("ls") == ""


@on_native_too
def test_it_has_the_state_of_the_runs_program_and_nothing_of_the_callers(box):
    policy = box.policy("syscalls: {deny: [sync]}")
    limits = ["--max-open-files=50", "--max-file-size-bytes=1M", "--max-cpu-seconds=1m"]
    job = Job(box, "--policy", policy, "--env=OURS=1", *limits, umask=0o027)
    box.write("describe", DESCRIBE)
    expected = job.run("sh describe; umask 077; touch private")
    with open(box.key) as stray:
        options = {"env": {"THEIRS": "1", "TERM": "vt100"}, "umask": 0, "pass_fds": [stray.fileno()]}
        assert succeeded(inside(box, "sh describe", **options)) == expected and "OURS=1" in expected
        assert succeeded(inside(box, "echo $TERM; ls /proc/$$/fd", **options)).split() == ["vt100", "0", "1", "2"]
    assert inside(box, "head -c 2M /dev/zero >large").returncode == 128 + signal.SIGXFSZ
    assert (box.project / "large").stat().st_size == 1 << 20


@pytest.mark.skipif(not AS_ROOT, reason="it needs root")
@pytest.mark.parametrize("flags", [[], ["--user", f"{UID}:{GID}"]], ids=["root", "user"])
@on_native_too
def test_a_run_of_roots_gives_it_no_more(box, flags):
    box.enter, box.env["AASM_STATE_DIR"] = ["env"], str(box.base / "state")
    box.write("describe", DESCRIBE)
    box.project.chmod(0o777)
    job = Job(box, *flags)
    assert succeeded(inside(box, "sh describe")) == job.run("sh describe")


@on_native_too
def test_files_are_denied_as_for_the_job(box):
    policy = box.policy("filesystem: {read: {deny: ['${WORKDIR}/denied']}}")
    granted, other = box.write(box.outside / "granted", "granted"), box.write(box.outside / "other", SECRET)
    box.write("denied", SECRET)
    box.host("git init -q")
    job = Job(box, "--policy", policy, "--read", granted)
    script = f"cat {granted} {other} {box.key} denied; echo x >made; echo x >{granted}; echo x >.git/hooks/pre-commit"
    assert inside(box, script + "; unshare -U echo escaped").stdout == "granted"
    assert (box.project / "made").exists() and granted.read_text() == "granted"
    wait_for(lambda: {"seccomp", "shim"} <= {event.get("source") for event in job.events()})
    assert job.end() == 0 and not (box.project / ".git/hooks/pre-commit").exists()


@on_native_too
def test_hosts_are_denied_as_for_the_job(box):
    allowed, other = (Listener(socket.AF_INET, ("127.0.0.1", 0)) for _ in range(2))
    job = Job(box, "--host-port", allowed.port)
    for listener in (allowed, other):
        box.bare(*command(box, *box.python_command(f"dial('localhost', {listener.port}).send(b'x')")))
    wait_for(allowed.was_reached)
    assert not other.was_reached() and job.end() == 0


@on_native_too
def test_it_shares_the_jobs_private_files_and_sockets(box):
    job = Job(box)
    box.write("server.py", """import socket
servers = socket.create_server(("127.0.0.1", 0)), socket.create_server("/var/tmp/socket", family=socket.AF_UNIX)
open("/tmp/port", "w").write(str(servers[0].getsockname()[1]))
for server in servers:
    server.accept()[0].send(b"hello")
""")
    job.run("cp /bin/echo /tmp; python3 -S server.py & until [ -s /tmp/port ]; do sleep 0.01; done")
    assert succeeded(box.bare(*command(box, "/tmp/echo", "copied"))) == "copied\n"
    script = """
        print(dial("127.0.0.1", open("/tmp/port").read()).recv(9))
        client = socket.socket(socket.AF_UNIX); client.connect("/var/tmp/socket"); print(client.recv(9))"""
    assert succeeded(box.bare(*command(box, *box.python_command(script)))) == "b'hello'\n" * 2


@on_native_too
def test_pipes_and_files(box):
    job = Job(box)
    result = inside(box, "cat; echo error >&2", input="x" * 200000)
    assert (result.stdout, result.stderr) == ("x" * 200000, "error\n")
    source, sink = box.write(box.outside / "source", "text"), box.write(box.outside / "sink", "")
    with open(source) as stdin, open(sink, "w") as stdout:
        result = inside(box, "cat /dev/stdin >/dev/stdout; echo x >/dev/stdin", stdin=stdin, stdout=stdout)
    assert result.returncode and (source.read_text(), sink.read_text()) == ("text", "text")
    with open(source) as stdin:
        client = box.start(*command(box, "sh", "-c", "echo $$; exec sleep 60 >&-"), stdin=stdin)
    pid = int(client.stdout.read())
    script = f"cat {source} /proc/{pid}/fd/0 2>/dev/null"
    assert (job.run(script), inside(box, script).stdout, client.poll()) == ("", "", None)


def test_descriptors_that_lead_further_are_refused(box):
    job = Job(box)
    master, terminal = os.openpty()
    second_master, second = os.openpty()
    directory, protected = os.open(box.outside, os.O_RDONLY), os.open(box.write(".envrc", ""), os.O_RDONLY)
    for stdin, words in ((directory, "is a directory"), (protected, "protected"), (second, "second terminal")):
        assert inside(box, "touch made", stdin=stdin, stderr=terminal).returncode == REFUSED
        assert re.search(f"descriptor 0 .*{words}", os.read(master, 1000).decode())
    assert job.run("ls") == ""
    for fd in (master, terminal, second_master, second, directory, protected):
        os.close(fd)


@on_native_too
def test_its_changes_and_its_redirected_files_are_undone(box):
    contents = {"edited": "before\n", "small": "before\n", "large": "x" * (5 << 20)}
    for name, content in contents.items():
        box.write(name, content)
    job = Job(box, "--undoable")
    box.host(f"{box.aasm} exec -- sh -c 'echo after | tee edited' >>small 2>&1; {box.aasm} exec -- echo after >>large")
    assert job.end() == 0 and all((box.project / name).read_text().endswith("after\n") for name in contents)
    succeeded(box.bare(box.aasm, "undo"))
    assert {name: (box.project / name).read_text() for name in contents} == contents


def test_undo_keeps_what_the_user_later_writes_to_a_redirected_file(box):
    job = Job(box, "--undoable")
    box.host(f"{box.aasm} exec -- echo inside >notes; echo mine >>notes")
    assert job.end() == 0 and box.bare(box.aasm, "undo").returncode == 1
    assert (box.project / "notes").read_text() == "inside\nmine\n"


@on_native_too
def test_it_and_the_job_signal_each_other_and_nothing_else(box):
    job, outsider = Job(box), box.start("sleep", "60")
    by_pidfd = "python3 -Sc 'import os, signal; signal.pidfd_send_signal(os.pidfd_open({}), 15)'"
    for form in ("kill {}", "kill -s TERM -- -{}", by_pidfd):
        client, pid = started(box, "echo $$; exec sleep 60")
        assert job.run(form.format(pid)) == "" and client.wait() == 128 + signal.SIGTERM
        pid = job.run("setsid sleep 60 & until kill -s 0 -- -$! 2>/dev/null; do :; done; echo $!").strip()
        succeeded(inside(box, form.format(pid)))
        assert job.run("wait $! 2>/dev/null; echo $?") == "143\n"
    (first, pid), init = started(box, "echo $$; exec sleep 60"), job.run("echo $PPID").strip()
    inside(box, f"kill -9 {outsider.pid} {job.process.pid} {init}; kill {pid}")
    assert first.wait() == 128 + signal.SIGTERM
    job.run(f"kill -9 {outsider.pid} {init}")
    assert outsider.poll() is None and job.end() == 0


@on_native_too
def test_the_job_cannot_look_into_the_session_leader(box):
    job = Job(box, "--policy", box.policy("filesystem: {read: {deny: ['${WORKDIR}/denied']}}"))
    client, leader = started(box, "echo $PPID; read line")
    script = "cat comm; for name in mem environ fd/0 cwd/.; do (: <$name) 2>/dev/null && echo $name; done"
    assert job.run(f"(cd /proc/{leader}; {script})") == "aasm-session\n"
    job.run(f"kill -STOP {leader}")
    assert client.communicate("\n") == ("", "") and client.returncode == 0


@on_native_too
def test_signals_to_several_clients_reach_their_own_programs(box):
    job = Job(box, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_IGN))
    signals = [signal.SIGTERM, signal.SIGINT, signal.SIGUSR1, signal.SIGHUP]
    clients = [started(box, f"trap 'exit {number:d}' {number:d}; echo; read line")[0] for number in signals]
    for client, number in zip(clients, signals):
        assert client.poll() is None
        client.send_signal(number)
        assert client.wait() == number
    assert job.end() == 0


@on_native_too
def test_a_killed_client_hangs_up_its_program(box):
    job = Job(box)
    client, _ = started(box, "echo; exec sleep 60")
    client.kill()
    wait_for(lambda: ("sh", "exec 1 was killed by SIGHUP") in execs(job.events()))


@pytest.mark.parametrize("how", ["exit", "kill"])
@on_native_too
def test_it_ends_with_the_run(box, how):
    job = Job(box)
    client, _ = started(box, f"trap '' HUP TERM; echo; sleep 60; : {job.id}")
    succeeded(inside(box, "true"))
    job.end() if how == "exit" else job.process.kill()
    assert client.wait() == 137 and f"run {job.id[:8]} has ended" in client.stderr.read()
    wait_for(lambda: not processes_with(job.id))
    assert how == "kill" or execs(job.events())[-1] == ("sh", "exec 1 ended with the run")


@on_native_too
def test_what_it_leaves_in_the_background_is_still_served(box):
    job = Job(box)
    job.run("mkfifo go done")
    succeeded(inside(box, "(read x <go; echo kept >made; unshare -U true; echo $? >done) >/dev/null 2>&1 &"))
    assert job.run("echo >go; cat done made") == "1\nkept\n"


@on_backends(NS)
def test_it_counts_against_the_limit_on_processes(box, no_cgroup):
    job = Job(box, "--max-pids", 4)
    client, _ = started(box, "echo; read line")
    result = inside(box, "echo started")
    assert (result.returncode, result.stdout) == (REFUSED, "") and "limit on processes" in result.stderr
    client.communicate("\n")
    wait_for(lambda: inside(box, "echo started").stdout == "started\n")
    script = "try: os.fork()\nexcept OSError as error: print(error.errno)"
    wait_for(lambda: box.bare(*command(box, *box.python_command(script))).stdout == f"{errno.EAGAIN}\n")
    assert job.end() == 0


NONSENSE = """
import fcntl

def granted():
    connection = connect(sys.argv[1])
    nonce = open(f"/proc/{struct.unpack('i', connection.recv(100))[0]}/fd/3").read()
    connection.send(encode(1, nonce, 4, "", 0))
    assert connection.recv(100) == encode(0, "")
    return connection

silent = granted()
unsealed, damaged = os.memfd_create("unsealed"), os.memfd_create("damaged", os.MFD_ALLOW_SEALING)
os.write(damaged, b"x" * 100)
fcntl.fcntl(damaged, fcntl.F_ADD_SEALS, fcntl.F_SEAL_WRITE | fcntl.F_SEAL_GROW | fcntl.F_SEAL_SHRINK)
messages = [(b"x" * 9999, []), (encode(1, 2, 9, ""), []), (encode(1, 0, 3, ""), [0]), (encode(1, 0, 0, ""), [])]
for message, fds in [*messages, (encode(1, 1, 0, ""), [unsealed]), (encode(1, 1, 0, ""), [damaged])]:
    with granted() as connection:
        socket.send_fds(connection, [message], fds)
        assert connection.recv(2000).startswith(encode(1, 6)) and connection.recv(1) == b""
os.set_inheritable(silent.fileno(), True)
os.execv(sys.argv[2], sys.argv[2:])
"""


def test_a_client_that_stalls_or_sends_nonsense_delays_nobody(box):
    job = Job(box)
    client = box.python_command(inspect.getsource(encode) + inspect.getsource(connect) + NONSENSE)
    assert succeeded(box.bare(*client, job.socket, *command(box, "echo", "served"))) == "served\n"
    assert job.end() == 0
