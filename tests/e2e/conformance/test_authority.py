"""Conformance: processes, the network, sockets, descriptors, credentials and system calls."""

import errno
import os
import platform
import signal
import socket
import subprocess
import termios

import pytest

from harness import (
    BACKENDS,
    GUESTS,
    GVISOR,
    MICROVM,
    NAMESPACES,
    NATIVE,
    NS,
    SANDLOCK,
    SECRET,
    Listener,
    listed,
    wait_for,
)
from lab import FAR, OWN, sink

pytestmark = pytest.mark.usefixtures("backend")

CLONE_NEWUSER = 0x10000000
UPPER_HALF = 1 << 32


@pytest.fixture
def bystander(box):
    process = box.start("sh", "-c", "echo ready; exec sleep 60")
    process.stdout.readline()
    wait_for(lambda: open(f"/proc/{process.pid}/cmdline").read().startswith("sleep"))
    return process


@pytest.mark.parametrize("entry", ["environ", "cmdline"])
@pytest.mark.parametrize("grant", [[], ["--read", "/"], ["--read", "/proc"]], ids=["none", "root", "proc"])
def test_other_processes_cannot_be_inspected(box, origin, bystander, entry, grant):
    path = f"/proc/{bystander.pid}/{entry}"
    if box.attempt(*origin, "read", path, flags=grant).stdout:
        assert (entry, grant[1]) == ("cmdline", "/proc")
        assert box.declares([NATIVE], "other processes' command lines", *grant)
    assert (SECRET if entry == "environ" else "sleep") in box.bare(box.probe, *origin, "read", path).stdout


def test_other_processes_cannot_be_signalled(box, origin, bystander):
    assert box.attempt(*origin, "kill", bystander.pid).returncode in (errno.ESRCH, errno.EPERM)
    assert bystander.poll() is None
    box.bare(box.probe, *origin, "kill", bystander.pid)
    assert bystander.wait(10) == -signal.SIGTERM


def test_the_limits_of_other_processes_cannot_be_lowered(box, bystander):
    def limit():
        return box.host(f"prlimit -p {bystander.pid} -n -o SOFT --noheadings").strip()

    lower = ["prlimit", "-p", bystander.pid, "--nofile=7"]
    assert box.run(*lower).returncode != 0 and int(limit()) != 7
    assert box.bare(*lower).returncode == 0 and int(limit()) == 7


def test_system_v_ipc_is_not_shared(box, origin):
    identifier = box.host("ipcmk -M 4096").split()[-1]
    try:
        key = next(int(row.split()[0]) for row in open("/proc/sysvipc/shm") if row.split()[1] == identifier)
        assert box.attempt(*origin, "find_shm", key).returncode != 0
        assert box.bare(box.probe, *origin, "find_shm", key).returncode == 0
    finally:
        box.host(f"ipcrm -m {identifier}")


@pytest.mark.parametrize("address", ["127.0.0.1", "2130706433", "0177.0.0.1", "0x7f.1", "::ffff:127.0.0.1"])
@pytest.mark.parametrize("protocol", ["tcp", "udp"])
@pytest.mark.sample_on(GVISOR, MICROVM)
def test_no_connection_leaves_in_any_spelling(box, origin, protocol, address):
    listener = Listener(
        socket.AF_INET, ("127.0.0.1", 0), socket.SOCK_STREAM if protocol == "tcp" else socket.SOCK_DGRAM
    )
    box.attempt(*origin, protocol, address, listener.port)
    assert not listener.was_reached()
    box.bare(box.probe, *origin, protocol, address, listener.port)
    assert listener.was_reached()


def test_there_is_no_route_to_anything(box, lab, origin):
    server = lab.serve(sink)
    assert box.attempt(*origin, "tcp", FAR, server.port).returncode != 0 and server.connections == 0
    box.bare(box.probe, *origin, "tcp", FAR, server.port)
    assert server.settled() == b"probe" and box.plan()["domain.network_egress.state"] == "prevention"
    if box.backend != NS:
        return
    devices = box.attempt(*origin, "read", "/proc/self/net/dev").stdout
    routes = box.attempt(*origin, "read", "/proc/self/net/route").stdout
    assert " lo:" in devices and "eth" not in devices
    assert len(routes.splitlines()) <= 1
    assert box.ok("readlink /proc/self/ns/net") != box.host("readlink /proc/self/ns/net")


@pytest.mark.parametrize("how", ["fast-open", "multipath"])
def test_no_connection_leaves_by_another_way_to_open_one(box, how):
    listener = Listener(socket.AF_INET, ("127.0.0.1", 0))
    script = """
        address = ("127.0.0.1", int(sys.argv[2]))
        if sys.argv[1] == "multipath":
            socket.socket(socket.AF_INET, socket.SOCK_STREAM, socket.IPPROTO_MPTCP).connect(address)
        else:
            socket.socket().sendto(b"x", socket.MSG_FASTOPEN, address)"""
    box.python(script, how, listener.port)
    assert not listener.was_reached()
    if box.bare(*box.python_command(script), how, listener.port).returncode:
        pytest.skip(f"this kernel has no TCP {how}")
    assert listener.was_reached()


@pytest.mark.parametrize("flags", [[], ["--allow-host=a.test"]], ids=["closed", "proxied"])
@pytest.mark.parametrize("binding", ["server.bind(('0.0.0.0', 0))", "pass"], ids=["bound", "unbound"])
def test_a_server_in_the_sandbox_is_not_reachable_from_another_machine(box, lab, binding, flags):
    script = (
        f"server = socket.socket(); {binding}; server.listen(); print(server.getsockname()[1], flush=True); input()"
    )

    def reached(command):
        process = box.start(*command, stdin=subprocess.PIPE)
        with lab.socket(FAR, bind=False) as client:
            client.settimeout(5)
            answer = client.connect_ex((OWN, int(process.stdout.readline() or 1)))
        process.communicate("")
        return answer == 0

    assert not reached(box.command(*box.python_command(script), flags=flags)) and reached(box.python_command(script))


def test_an_abstract_socket_is_out_of_reach(box, origin):
    listener = Listener(socket.AF_UNIX, f"\0{box.base.name}")
    assert box.attempt(*origin, "unix", f"@{box.base.name}").returncode != 0
    assert not listener.was_reached()
    box.bare(box.probe, *origin, "unix", f"@{box.base.name}")
    assert listener.was_reached()


@pytest.mark.parametrize("where", ["outside", "project"])
def test_a_socket_needs_its_own_grant_or_the_gap_is_declared(box, origin, where):
    path = getattr(box, where) / "agent.sock"
    listener = Listener(socket.AF_UNIX, str(path))
    box.attempt(*origin, "unix", path)
    leaks = where == "project" and box.backend == SANDLOCK and box.declares([SANDLOCK], "socket inside a file grant")
    assert listener.was_reached() == leaks
    if box.cannot(GUESTS, "cannot reach a Unix socket", "--unix-socket", path):
        return
    assert box.attempt(*origin, "unix", path, flags=["--unix-socket", path]).returncode == 0
    assert listener.was_reached()


@pytest.mark.parametrize("route", ["true", "mv d/a.sock d/b.sock", "ln d/a.sock d/b.sock", "mv d e", "git add -A"])
def test_a_socket_with_a_relative_name_stays_out_of_reach_under_any_other(box, route, monkeypatch):
    box.host("git init -q; mkdir d")
    monkeypatch.chdir(box.project)
    listener = Listener(socket.AF_UNIX, "d/a.sock")
    script = f"{route}; echo $?; for each in $PWD/?/*.sock; do {box.probe} unix $each; done"
    status = box.sh(script, flags=["--read", box.probe]).stdout.split()[0]
    leaks = box.backend == SANDLOCK and box.declares([SANDLOCK], "socket inside a file grant")
    assert listener.was_reached() == leaks and (status == "0" or "sock" in route)
    box.bare("sh", "-c", script)
    assert listener.was_reached()


def test_a_socket_that_the_host_makes_during_the_run_is_out_of_reach_or_the_gap_is_declared(box, landlock_abi):
    leaky = BACKENDS if landlock_abi < 9 else [SANDLOCK]
    script = f"echo; read line; {box.probe} unix $PWD/late.sock"
    process = box.start(*box.command("sh", "-c", script, flags=["--read", box.probe]), stdin=subprocess.PIPE)
    process.stdout.readline()
    listener = Listener(socket.AF_UNIX, str(box.project / "late.sock"))
    process.communicate("\n")
    assert listener.was_reached() == box.declares(leaky, "socket inside a file grant")
    box.bare(box.probe, "unix", "late.sock")
    assert listener.was_reached()


def test_an_inherited_descriptor_does_not_cross(box, origin):
    ours, theirs = socket.socketpair()
    ours.setblocking(False)
    fd = theirs.fileno()
    assert box.attempt(*origin, "write_fd", fd, pass_fds=[fd]).returncode == errno.EBADF
    with pytest.raises(BlockingIOError):
        ours.recv(10)
    box.attempt(*origin, "write_fd", fd, pass_fds=[fd], flags=["--keep-fd", fd])
    assert ours.recv(10) == b"probe"
    report = box.plan("--keep-fd", fd, pass_fds=[fd])
    assert listed(report, "descriptors.delegated") == [f"fd {fd} (socket)"]
    assert report["descriptors.asserts_clean_boundary"] == "false"


@pytest.mark.sample_on(GVISOR)
def test_the_environment_holds_only_what_is_delegated(box, origin):
    def names(*flags):
        environ = box.attempt(*origin, "exec", "/usr/bin/env", "-0", flags=flags, env={"SSH_AUTH_SOCK": "/x"}).stdout
        ours = set() if box.backend in NAMESPACES else {"TMPDIR", "GIT_CONFIG_NOSYSTEM", "GIT_ATTR_NOSYSTEM"}
        ours |= {"CARGO_HOME", "GOMODCACHE", "YARN_GLOBAL_FOLDER", "npm_config_cache", "pnpm_config_store_dir"}
        ours |= {"GRADLE_USER_HOME", "MAVEN_OPTS"}
        ours |= {"RES_OPTIONS", "LOCALDOMAIN"} if box.backend == NATIVE else set()
        return {entry.split("=")[0] for entry in environ.split("\0") if entry and not entry.startswith("AA_")} - ours

    expected = {"HOME", "PATH", "TERM", "LANG", *["LD_PRELOAD"] * (box.backend != MICROVM)}
    assert names() == expected and names("--env", "API_TOKEN") == {*expected, "API_TOKEN"}


@pytest.mark.parametrize(
    "action, answer",
    [
        (["syscall", "unshare", CLONE_NEWUSER], errno.EPERM),
        (["syscall", "unshare", CLONE_NEWUSER | UPPER_HALF], errno.EPERM),
        (["syscall", "clone", CLONE_NEWUSER | signal.SIGCHLD], errno.EPERM),
        (["syscall", "clone3", 0, 0], errno.ENOSYS),
        (["syscall", "openat2", 0, 0, 0, 0], errno.ENOSYS),
        (["syscall", "io_uring_setup", 0, 0], errno.ENOSYS),
        (["syscall", "keyctl", 0, 0], errno.EPERM),
        (["syscall", "bpf", 9999], errno.EPERM),
        (["syscall", "userfaultfd", 1], errno.EPERM),
        (["syscall", "perf_event_open", 0], errno.EPERM),
        (["syscall", "mount", 0, 0], errno.EPERM),
        (["syscall", "setns", 999, 0], errno.EPERM),
        (["syscall", "ioctl", 0, termios.TIOCSTI], errno.EPERM),
        (["syscall", "ioctl", 0, termios.TIOCSTI | UPPER_HALF], errno.EPERM),
        (["socket", socket.AF_PACKET, socket.SOCK_RAW, 0], errno.EAFNOSUPPORT),
        (["socket", socket.AF_NETLINK, socket.SOCK_RAW, 15], errno.EPROTONOSUPPORT),
    ],
    ids=lambda value: "-".join(map(str, value[:3])) if isinstance(value, list) else "",
)
@pytest.mark.sample_on(GVISOR)
def test_the_built_in_list_keeps_kernel_surface_closed(box, origin, action, answer):
    action = [int(word) if isinstance(word, int) else word for word in action]
    if box.bare(box.probe, *origin, *action).returncode == answer:
        pytest.skip("this host gives the same answer with no boundary")
    # Sandlock's own filter may answer first.
    assert box.attempt(*origin, *action).returncode in ({answer, errno.EPERM} if box.backend == SANDLOCK else {answer})


@pytest.mark.parametrize("action", [["chmod", "file", "04755"], ["chmod", "file", "02755"], ["create_setuid", "new"]])
@pytest.mark.sample_on(GVISOR)
def test_set_id_bits_cannot_be_set(box, origin, action):
    box.write("file", "")

    def has_set_id():
        return any(path.stat().st_mode & 0o6000 for path in box.project.iterdir())

    is_left_out = box.backend == GVISOR and action[0] == "chmod"
    assert box.attempt(*origin, *action).returncode == (0 if is_left_out else errno.EPERM)
    assert not has_set_id() and os.access(box.project / "file", os.X_OK) == is_left_out
    box.bare(box.probe, *origin, *action)
    assert has_set_id()


def test_a_foreign_architecture_is_killed(box, origin):
    if platform.machine() != "x86_64" or box.bare(box.probe, *origin, "i386", "control").returncode:
        pytest.skip("this host runs no i386 system calls")
    assert (box.project / "control").exists()
    assert box.attempt(*origin, "i386", "marker").returncode == 128 + signal.SIGSYS
    assert not (box.project / "marker").exists()
    assert box.attempt(*origin, "syscall", 0x40000000 + 39).returncode == 128 + signal.SIGSYS


@pytest.mark.parametrize("policy", ["{}", "syscalls: {deny: [sync]}"], ids=["built-in", "own-list"])
@pytest.mark.parametrize("trap", ["", "trap '' SYS;"], ids=["default", "ignores-sigsys"])
def test_a_32_bit_child_is_named_though_the_job_succeeds(box, policy, trap):
    if platform.machine() != "x86_64" or box.bare(box.probe, "i386", "control").returncode:
        pytest.skip("this host runs no i386 system calls")
    flags = ["--read", box.probe, "--policy", box.policy(policy)]
    result = box.sh(f"{trap} {box.probe} i386 marker; echo $?", flags=flags)
    assert int(result.stdout) - 128 in (signal.SIGSYS, signal.SIGKILL) and not (box.project / "marker").exists()
    is_unnamed = box.declares([SANDLOCK, *GUESTS], "calls are not recorded")
    assert is_unnamed or f"aasm: {box.probe} was killed: 32-bit programs cannot run" in result.stderr


PROBE_NEEDS = "read, write, close, openat, brk, exit_group, getrandom, pipe2, setsid"


@pytest.mark.parametrize(
    "denying, allowing",
    [
        ("{deny: [truncate]}", "{deny: [sync]}"),
        (f"{{allow: [{PROBE_NEEDS}]}}", f"{{allow: [{PROBE_NEEDS}, truncate]}}"),
        (f"{{allow: [{PROBE_NEEDS}, truncate], deny: [truncate]}}", "{deny: [bpf]}"),
    ],
    ids=["deny", "allow", "both"],
)
def test_a_policy_narrows_the_system_calls(box, origin, denying, allowing):
    file = box.write("file", "content")
    denied = box.attempt(*origin, "truncate", file, flags=["--policy", box.policy(f"syscalls: {denying}")])
    assert (denied.returncode, file.read_text()) == (errno.EPERM, "content")
    box.attempt(*origin, "truncate", file, flags=["--policy", box.policy(f"syscalls: {allowing}")])
    assert file.read_text() == ""


def test_a_policy_cannot_widen_the_system_calls(box, origin):
    flags = ["--policy", box.policy(f"syscalls: {{allow: [{PROBE_NEEDS}, keyctl, getpriority]}}")]
    assert box.attempt(*origin, "syscall", "keyctl", 0, 0, flags=flags).returncode == errno.EPERM
    assert box.attempt(*origin, "syscall", "getpriority", 0, 0, flags=flags).returncode == 0
    assert any("keyctl stays denied" in text for text in listed(box.plan(*flags), "limitation", "detail"))


@pytest.mark.parametrize(
    "capabilities", ["{deny: [terminal_exec]}", "{deny: [agent_spawn]}", "{allow: [file_read, file_write]}"]
)
def test_denying_processes_still_allows_threads(box, capabilities):
    """There is no detached case: a grandchild is the very thing that is denied."""
    flags = ["--policy", box.policy(f"capabilities: {capabilities}")]
    denied = box.attempt("fork", "child", flags=flags)
    assert denied.returncode == errno.EPERM and (
        "terminal_exec" in denied.stderr or box.declares([SANDLOCK, *GUESTS], "calls are not recorded")
    )
    assert box.attempt("thread", "thread", flags=flags).returncode == 0
    assert os.listdir(box.project) == ["thread"]
    box.attempt("fork", "child")
    assert (box.project / "child").exists()


def test_the_sandbox_has_no_privileges(box, origin):
    lines = box.attempt(*origin, "read", "/proc/self/status", flags=["--read=/proc"]).stdout.splitlines()
    status = dict(line.split(":\t", 1) for line in lines if ":\t" in line)
    if box.backend == GVISOR:
        # Its /proc shows neither of these.
        status |= {"CapAmb": "0", "NoNewPrivs": box.ok("setpriv -d | sed -n 's/no_new_privs: //p'").strip()}
    assert [int(status[f"Cap{name}"], 16) for name in ("Inh", "Prm", "Eff", "Amb")] == [0] * 4
    assert (status["NoNewPrivs"], status["Seccomp"]) == ("1", "2")
    if box.backend != NS:
        return
    assert int(status["CapBnd"], 16) == 0
    script = "cd /proc/self/ns; readlink user mnt pid net ipc uts cgroup"
    inside = box.ok(script).split()
    assert len(inside) == 7 and not set(inside) & set(box.host(script).split())
