"""aasm ps, logs and stop, and who can use a run's control socket."""

import inspect
import json
import signal

import pytest

import live
from harness import AS_ROOT, on_every_backend, on_native_too, status_of, succeeded, wait_for
from live import Job, running

CLIENT = f"""import socket, struct, sys
{inspect.getsource(live.encode)}
{inspect.getsource(live.connect)}
"""
# Asks for a stop, with the nonce if it can get that.
STOP = """
connection = connect(sys.argv[1])
holder = struct.unpack("i", connection.recv(100))[0]
try:
    nonce = open(f"/proc/{holder}/fd/3").read()
except OSError:
    nonce = ""
connection.send(encode(1, nonce, 3, "", 0))
print(connection.recv(1000)[8:-1].decode())
"""


def aasm(box, *arguments, **options):
    return box.bare(box.aasm, *arguments, **options)


@on_every_backend
def test_ps_lists_a_run_while_it_goes_on(box, backend):
    assert running(box) == []
    job = Job(box)
    (listed,) = running(box)
    expected = {"run_id": job.id, "backend": backend, "project": str(box.project), "command": "sh", "status": "running"}
    assert expected.items() <= listed.items() and listed["pid"] == job.process.pid
    assert succeeded(aasm(box, "ps")).splitlines()[1].split()[::2] == [job.id[:8], "running", "~/project"]
    assert job.end() == 0 and running(box) == [] and not list(job.socket.parent.iterdir())


def test_a_killed_run_is_not_listed_and_leaves_nothing(box):
    job = Job(box)
    job.process.kill()
    job.process.communicate()
    assert job.socket.exists() and running(box) == [] and not list(job.socket.parent.iterdir())


def test_a_command_stays_text(box):
    box.start(*box.command("sh", "-c", "sleep 60", "\x1b[2J\n"))
    wait_for(lambda: running(box))
    shown = succeeded(aasm(box, "ps"))
    assert "\x1b" not in shown and len(shown.splitlines()) == 2


def test_a_run_is_chosen_by_its_project_or_the_start_of_its_id(box):
    assert "no run is going on" in aasm(box, "stop").stderr
    first, second, elsewhere = Job(box), Job(box), Job(box, cwd=box.outside)
    for command in (["stop"], ["allow", "a.test"], ["revoke", "a.test"], ["publish", "8080"]):
        result = aasm(box, *command)
        assert result.returncode == 1 and first.id[:8] in result.stderr and second.id[:8] in result.stderr
    assert "aasm ps lists them" in aasm(box, "stop", "zz").stderr and len(running(box)) == 3
    assert succeeded(aasm(box, "stop", second.id[:7])) == f"{second.id}\n"
    assert succeeded(aasm(box, "stop")) == f"{first.id}\n"
    assert [run["run_id"] for run in running(box)] == [elsewhere.id]


@on_every_backend
@pytest.mark.parametrize("trap, status", [("exit 7", 7), ("", 128 + signal.SIGKILL)], ids=["obeys", "ignores"])
def test_stop_asks_and_then_kills_and_the_receipt_is_finished(box, trap, status):
    process = box.start(*box.command("sh", "-c", f"trap '{trap}' TERM; echo up; while :; do sleep 60 & wait; done"))
    process.stdout.readline()
    succeeded(aasm(box, "stop", "--time", "30" if trap else "0"))
    assert process.poll() == status
    succeeded(aasm(box, "receipt", "verify"))
    assert "operator_requested" in aasm(box, "receipt", "inspect", "--json").stdout
    assert "by aasm stop" in aasm(box, "logs").stdout


def test_a_stopped_run_is_shown_so_and_can_be_ended(box):
    job = Job(box)
    job.process.send_signal(signal.SIGSTOP)
    wait_for(lambda: running(box)[0]["status"] == "stopped")
    assert "is stopped; continue it with fg" in aasm(box, "allow", "a.test").stderr
    succeeded(aasm(box, "stop"))
    assert job.process.poll() == 128 + signal.SIGTERM


@on_native_too
def test_logs_follow_a_run_to_its_end(box):
    job = Job(box, "--deny=secret")
    follower = box.start(box.aasm, "logs", "--follow")
    assert follower.stdout.readline().split()[1:] == ["start", str(box.project)]
    job.run("echo x >.git; echo x >secret")
    assert "secret" in next(line for line in follower.stdout if " denial " in line and "secret" in line)
    job.end()
    assert follower.communicate()[0].splitlines()[-1].split()[1:] == ["end", "exited", "0"] and follower.returncode == 0
    (stored,) = box.home.glob(".aasm/execution-receipts/*.events.jsonl")
    assert succeeded(aasm(box, "logs", "--json", "-f")) == stored.read_text()
    assert succeeded(aasm(box, "logs", "--jq", 'select(.type == "end") | .detail')) == "exited 0\n"
    assert "this project has had no run" in aasm(box, "logs", cwd=box.outside).stderr


@on_native_too
@pytest.mark.parametrize("state", ["the same", "another"])
def test_no_job_can_control_a_run(box, state):
    """With a state directory of its own, the second run does not hide the first one's."""
    home = box.mkdir(box.outside / "home")
    target = Job(box, env={"AASM_STATE_DIR": str(home / "s")})
    path = home / f"s/running/{target.id}.socket"
    env = {"AASM_STATE_DIR": str(home / "s")} if state == "the same" else {}
    flags = ["--write", home, "--read", box.prefix, "--env=AASM_STATE_DIR", *["--unix-socket", path] * (not env)]
    result = box.run("/usr/bin/python3", "-Sc", CLIENT + STOP, path, flags=flags, env=env)
    assert result.returncode if env else "cannot be controlled from inside a sandbox" in succeeded(result)
    assert box.run("env", f"AASM_STATE_DIR={home}/s", box.aasm, "stop", target.id, flags=flags, env=env).returncode == 1
    assert target.run("echo alive") == "alive\n"
    assert succeeded(box.bare("/usr/bin/python3", "-Sc", CLIENT + STOP, path)) == "\n"
    assert target.process.wait() > 128


@pytest.mark.skipif(not AS_ROOT, reason="needs a second user")
def test_another_user_gets_no_challenge(box):
    job = Job(box)
    assert live.connect(job.socket).recv(100) == b""


def test_stalled_and_senseless_clients_delay_nobody_and_cost_no_memory(box):
    job = Job(box)
    script = """
def talk(message):
    with connect(sys.argv[1]) as connection:
        connection.recv(100)
        connection.send(message)
        connection.recv(1000)
for round in range(2):
    for message in [b"x", bytes(70000), encode(1, "", 99, "", 0), encode(1, "guess", 0, "*", 0)] * 40:
        talk(message)
    print(flush=True)
    input()
stalled = [connect(sys.argv[1]) for _ in range(50)]
print(flush=True)
input()"""
    client, sizes = box.start("/usr/bin/python3", "-Sc", CLIENT + script, job.socket, stdin=-1), []
    for _ in range(2):
        client.stdout.readline()
        sizes.append(int(status_of(job.process.pid)["RssAnon"].split()[0]))
        client.stdin.write("\n")
        client.stdin.flush()
    assert sizes[1] - sizes[0] < 64 or "asan" in open(f"/proc/{job.process.pid}/maps").read()
    client.stdout.readline()
    assert job.run("echo alive") == "alive\n" and not [event for event in job.events() if event["type"] == "change"]
    succeeded(aasm(box, "stop"))


def test_a_long_state_directory_works(box):
    box.env["AASM_STATE_DIR"] = str(box.base / ("s" * 150))
    job = Job(box)
    assert json.loads(succeeded(aasm(box, "ps", "--json")))[0]["run_id"] == job.id
    succeeded(aasm(box, "stop"))
