"""How a container and its monitor start, take signals and end, with aasm-oci in front of a real runtime."""

import json
import os
import signal
import shutil
import subprocess
import time
from pathlib import Path

import pytest

from containers import IN_GUEST
from harness import REFUSED, status_of, succeeded, wait_for

pytestmark = pytest.mark.static


def test_the_monitor_frees_what_an_exec_takes(oci):
    oci.start()
    (monitor,) = oci.processes("aasm-monitor")

    def holdings():
        succeeded(oci.call("exec", oci.name, "true"))
        wait_for(lambda: len(os.listdir(f"/proc/{monitor}/fd")) <= descriptors)
        return status_of(monitor)["VmSize"], len(Path(f"/proc/{monitor}/maps").read_text().splitlines())

    # One more is the pidfd of the process that syncs the entrypoint's record.
    descriptors = len(os.listdir(f"/proc/{monitor}/fd")) + 1
    held = [holdings() for _ in range(4 if IN_GUEST else 30)]
    assert len(set(held[2:])) == 1 and len(oci.receipts("--allow-unfinished")) == len(held) + 1


@pytest.mark.parametrize("victim", ["container", "monitor"])
def test_a_killed_container_has_its_events_and_no_exit_status(oci, victim):
    oci.policy("network: {allowlist: [svc.test]}")
    process = oci.start("wget -qO- http://other.test; echo ready; sleep 60")
    wait_for(lambda: "other.test" in oci.ask("explain").stdout)
    for pid in oci.processes("aasm-monitor") * (victim == "monitor"):
        os.kill(pid, 9)
    succeeded(oci.call("kill", oci.name, "KILL"))
    process.wait()
    execution = oci.receipts("--allow-unfinished")[0]["execution"]
    assert (execution["exit_code"], execution["termination"]["kind"]) == (None, "unobserved")
    assert "add 'other.test' to network.allowlist" in succeeded(oci.ask("explain"))
    result = oci.ask("receipt", "verify")
    assert result.returncode == 1 and "did not finish" in result.stdout


def test_a_refused_container_is_not_taken_for_the_one_before(oci):
    succeeded(oci.sh("true"))
    succeeded(oci.ask("receipt", "verify"))
    oci.policy("nope: [")
    assert oci.sh("true").returncode and oci.ask("receipt", "verify").returncode == 1


def test_a_container_that_cannot_be_recorded_does_not_start(oci):
    assert succeeded(oci.sh("echo started")) == "started\n"
    shutil.rmtree(oci.state / "execution-receipts")
    oci.box.write(oci.state / "execution-receipts", "")
    result = oci.sh("echo started")
    assert (result.returncode, result.stdout) == (125, "") and "cannot be recorded" in result.stderr


@pytest.mark.parametrize("number", [15, 37])
def test_a_signal_reaches_the_program(oci, number):
    process = oci.start(f"trap 'exit 3' {number}; echo ready; sleep 60 & wait")
    succeeded(oci.call("kill", oci.name, number))
    assert process.wait() == 3 == oci.receipts()[0]["execution"]["exit_code"]


def test_a_signal_to_aasm_oci_is_one_to_the_runtime(oci):
    process = oci.start("trap 'exit 3' TERM; echo ready; sleep 60 & wait")
    process.terminate()
    assert process.wait() == 3
    process = oci.start()
    process.kill()
    wait_for(lambda: not oci.processes("aasm-oci") and not oci.processes(Path(oci.program).name))


@pytest.mark.parametrize("ended", [True, False])
def test_a_container_that_is_told_to_end_while_it_starts_does_not_run_its_program(box, oci, ended):
    oci.save("echo", "ran")
    created = box.start(*oci.command("create", "--pid-file", box.outside / "pid", "-b", oci.bundle, oci.name))
    assert created.wait() == 0
    (monitor,) = oci.processes("aasm-monitor")
    os.kill(monitor, signal.SIGSTOP)
    succeeded(oci.call("start", oci.name))
    first = Path("/proc", (box.outside / "pid").read_text())
    # It now waits for the monitor.
    wait_for(lambda: "aasm-enter" in (first / "cmdline").read_text() and ") S " in (first / "stat").read_text())
    if ended:
        succeeded(oci.call("kill", oci.name, "TERM"))
    os.kill(monitor, signal.SIGCONT)
    assert created.stdout.read() == ("" if ended else "ran\n")


@pytest.mark.parametrize("way", ["run", "kill"])
def test_a_signal_that_the_runtime_loses_still_ends_the_container(box, oci, way):
    """The stand-in drops each signal, as the kernel does just after the runtime has executed the first process."""
    ready, go = box.outside / "ready", box.outside / "go"
    script = f"""#!/bin/sh
        case "$*" in *" kill "*) exit;; esac
        trap : TERM; touch {ready}; until [ -e {go} ]; do sleep 0.01; done; exec {oci.program} "$@" """
    env = {"AASM_OCI_RUNTIME": box.write(box.base / "lossy", script, 0o755)}
    oci.save("echo", "ran")
    for signalled in (True, False):
        process = box.start(*oci.command("run", "-b", oci.bundle, oci.name), env=env)
        wait_for(ready.exists)
        if signalled:
            process.terminate() if way == "run" else succeeded(oci.call("kill", oci.name, "sigterm", env=env))
            wait_for(lambda: oci.leftovers())
            time.sleep(0.1)
        go.touch()
        assert (process.communicate()[0], process.returncode) == (("", 143) if signalled else ("ran\n", 0))


def test_a_signal_that_waits_at_the_start_keeps_the_program_from_running(box):
    script = "import os, signal, sys; signal.pthread_sigmask(signal.SIG_BLOCK, [15]); os.kill(os.getpid(), 15)"
    result = box.bare("python3", "-c", f"{script}; os.execv(sys.argv[1], sys.argv[1:])", *box.command("echo", "ran"))
    assert (result.returncode, result.stdout) == (143, "") and "SIGTERM came before the program" in result.stderr


@pytest.mark.parametrize("way", ["run", "delete"])
def test_the_runtime_returns_only_once_a_killed_containers_receipt_is_stored(box, oci, way):
    (link := box.base / "link").symlink_to(oci.bundle)
    oci.save("sh", "-c", "sleep 0.5; echo ready; sleep 60")
    process = box.start(*oci.command("run", *["-d"] * (way == "delete"), "-b", link, oci.name))
    assert process.stdout.readline() == "ready\n"
    (monitor,) = oci.processes("aasm-monitor")
    os.kill(monitor, signal.SIGSTOP)
    succeeded(oci.call("kill", oci.name, "KILL"))
    if way == "delete":
        process = box.start(*oci.command("delete", "--force", oci.name))
    with pytest.raises(subprocess.TimeoutExpired):
        process.wait(1)
    os.kill(monitor, signal.SIGCONT)
    process.wait()
    assert (len(oci.receipts("--allow-unfinished")), oci.leftovers()) == (1, [])


def test_the_monitor_signals_no_process_by_its_id(box, oci, needs):
    """aasm-netns exits at the container's start, so by the end its id may be any process's."""
    needs("strace")
    oci.policy("network: {allowlist: [svc.test]}")
    oci.save("sh", "-c", "echo ready; read line")
    trace = ["strace", "-ff", "-o", box.outside / "trace", "--trace=kill,tgkill,pidfd_send_signal", "--signal=none"]
    process = box.start(*trace, *oci.command("run", "-b", oci.bundle, oci.name), stdin=subprocess.PIPE)
    assert process.stdout.readline() == "ready\n"
    (monitor,) = oci.processes("aasm-monitor")
    process.communicate("\n")
    calls = {line.partition("(")[0] for line in (box.outside / f"trace.{monitor}").open() if "SIGKILL" in line}
    assert calls == {"pidfd_send_signal"}


def test_a_name_that_is_taken_does_not_wait_for_the_other_containers_monitor(oci):
    oci.start()
    result = oci.run("true")
    assert result.returncode != 0 and "monitor" not in result.stderr


def test_a_descriptor_that_the_runtime_passes_on_arrives(box, oci):
    oci.save("sh", "-c", "cat <&3")
    command = oci.command("run", "--preserve-fds", 1, "-b", oci.bundle, oci.name)
    assert succeeded(box.bare("sh", "-c", 'echo passed | "$@" 3<&0 </dev/null', "sh", *command)) == "passed\n"


def test_the_program_inherits_no_socket_to_the_monitor(oci):
    listing = succeeded(oci.run("ls", "-l", "/proc/self/fd/"))
    assert " 2 -> " in listing and "socket:" not in listing


def test_a_container_that_the_runtime_cannot_start_leaves_no_monitor_or_proxy(oci):
    oci.policy("network: {allowlist: [a.test]}")
    oci.config["mounts"].append({"destination": "/data/out", "source": "/absent", "options": ["bind"]})
    result = oci.run("echo", "started")
    assert (result.returncode, result.stdout, oci.receipts()) == (1, "", []) and "/absent" in result.stderr
    wait_for(lambda: not oci.processes())


def test_nothing_starts_if_the_monitor_ends_before_the_container_is_there(box, oci):
    wait = f"echo >{box.outside}/waiting; until [ -e {box.outside}/go ]; do sleep 0.05; done"
    oci.config["hooks"] = {"createContainer": [{"path": "/bin/sh", "args": ["sh", "-c", wait]}]}
    oci.save("echo", "started")
    process = box.start(*oci.command("run", "-b", oci.bundle, oci.name))
    wait_for((box.outside / "waiting").exists)
    (monitor,) = oci.processes("aasm-monitor")
    os.kill(monitor, signal.SIGKILL)
    box.write(box.outside / "go", "")
    output, errors = process.communicate()
    assert (process.returncode, output) == (REFUSED, "") and "monitor has ended" in errors
    assert succeeded(oci.run("echo", "started")) == "started\n"


def test_a_run_whose_name_is_taken_leaves_the_other_alone(box, oci):
    process = oci.start()
    saved = (oci.bundle / "config.json").read_text()
    result = oci.call("run", "-b", oci.bundle, oci.name)
    assert result.returncode == 1 and "exists" in result.stderr and "monitor" not in result.stderr
    assert (oci.bundle / "config.json").read_text() == saved and len(oci.processes("aasm-monitor")) == 1
    assert succeeded(oci.call("exec", oci.name, "echo", "started")) == "started\n"
    succeeded(oci.call("kill", oci.name, "KILL"))
    process.wait()


def test_a_monitor_that_cannot_fork_still_stores_the_entrypoints_receipt(box, oci):
    oci.save("sh", "-c", "exit 7")
    created = box.start(*oci.command("create", "-b", oci.bundle, oci.name))
    assert created.wait() == 0
    (monitor,) = oci.processes("aasm-monitor")
    succeeded(box.bare("prlimit", "--pid", monitor, "--nproc=0"))
    succeeded(oci.call("start", oci.name))
    wait_for(lambda: oci.ask("receipt", "verify").returncode == 0)
    assert oci.receipts()[0]["execution"]["exit_code"] == 7


def test_without_its_hook_or_its_monitor_nothing_starts(box, oci):
    process = oci.start()
    for pid in oci.processes("aasm-monitor"):
        os.kill(pid, signal.SIGKILL)
    result = oci.call("exec", oci.name, "echo", "started")
    assert (result.returncode, result.stdout) == (REFUSED, "") and "monitor has ended" in result.stderr
    oci.call("kill", oci.name, "KILL")
    process.wait()
    oci.config = json.loads((oci.bundle / "config.json").read_text())
    entered = oci.config["process"]["args"][:2]
    assert succeeded(oci.run(*entered, "echo", "started", confined=False)) == "started\n"
    del oci.config["hooks"]
    result = oci.run(*entered, "echo", "started", confined=False)
    assert (result.returncode, result.stdout) == (REFUSED, "") and "hook has not run" in result.stderr
