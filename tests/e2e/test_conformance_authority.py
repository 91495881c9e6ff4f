"""Conformance: processes, the network, sockets, descriptors, credentials and system calls."""

import errno
import os
import platform
import signal
import socket
import termios

import pytest

from harness import SECRET, Listener, listed, wait_for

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
    assert box.attempt(*origin, "read", path, flags=grant).stdout == ""
    assert (SECRET if entry == "environ" else "sleep") in box.bare(box.probe, *origin, "read", path).stdout


def test_other_processes_cannot_be_signalled(box, origin, bystander):
    assert box.attempt(*origin, "kill", bystander.pid).returncode in (errno.ESRCH, errno.EPERM)
    assert bystander.poll() is None
    box.bare(box.probe, *origin, "kill", bystander.pid)
    assert bystander.wait(10) == -signal.SIGTERM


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
def test_no_connection_leaves_in_any_spelling(box, origin, protocol, address):
    listener = Listener(
        socket.AF_INET, ("127.0.0.1", 0), socket.SOCK_STREAM if protocol == "tcp" else socket.SOCK_DGRAM
    )
    box.attempt(*origin, protocol, address, listener.port)
    assert not listener.was_reached()
    box.bare(box.probe, *origin, protocol, address, listener.port)
    assert listener.was_reached()


def test_there_is_no_route_to_metadata_or_anything_else(box, origin):
    """Read from the tree's own tables, since a test never sends to an address that is not its own."""
    devices = box.attempt(*origin, "read", "/proc/self/net/dev").stdout
    routes = box.attempt(*origin, "read", "/proc/self/net/route").stdout
    assert " lo:" in devices and "eth" not in devices
    assert len(routes.splitlines()) <= 1
    assert box.ok("readlink /proc/self/ns/net") != box.host("readlink /proc/self/ns/net")
    assert box.plan()["domain.network_egress.state"] == "prevention"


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
    declared = any("socket inside a file grant" in text for text in listed(box.plan(), "limitation", "detail"))
    box.attempt(*origin, "unix", path)
    assert listener.was_reached() == (declared and where == "project")
    assert box.attempt(*origin, "unix", path, flags=["--unix-socket", path]).returncode == 0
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


def test_the_environment_holds_only_what_is_delegated(box, origin):
    def names(*flags):
        environ = box.attempt(*origin, "read", "/proc/self/environ", flags=flags, env={"SSH_AUTH_SOCK": "/x"}).stdout
        return {entry.split("=")[0] for entry in environ.split("\0") if entry and not entry.startswith("AA_")}

    assert names() == {"HOME", "PATH", "TERM", "LANG", "LD_PRELOAD"}
    assert names("--env", "API_TOKEN") == {"HOME", "PATH", "TERM", "LANG", "LD_PRELOAD", "API_TOKEN"}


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
def test_the_built_in_list_keeps_kernel_surface_closed(box, origin, action, answer):
    action = [int(word) if isinstance(word, int) else word for word in action]
    if box.bare(box.probe, *origin, *action).returncode == answer:
        pytest.skip("this host gives the same answer with no boundary")
    assert box.attempt(*origin, *action).returncode == answer


@pytest.mark.parametrize("action", [["chmod", "file", "04755"], ["chmod", "file", "02755"], ["create_setuid", "new"]])
def test_set_id_bits_cannot_be_set(box, origin, action):
    box.write("file", "")

    def has_set_id():
        return any(path.stat().st_mode & 0o6000 for path in box.project.iterdir())

    assert box.attempt(*origin, *action).returncode == errno.EPERM
    assert not has_set_id()
    box.bare(box.probe, *origin, *action)
    assert has_set_id()


def test_a_foreign_architecture_is_killed(box, origin):
    if platform.machine() != "x86_64" or box.bare(box.probe, *origin, "i386", "control").returncode:
        pytest.skip("this host runs no i386 system calls")
    assert (box.project / "control").exists()
    assert box.attempt(*origin, "i386", "marker").returncode == 128 + signal.SIGSYS
    assert not (box.project / "marker").exists()
    assert box.attempt(*origin, "syscall", 0x40000000 + 39).returncode == 128 + signal.SIGSYS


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
    assert denied.returncode == errno.EPERM and "terminal_exec" in denied.stderr
    assert box.attempt("thread", "thread", flags=flags).returncode == 0
    assert os.listdir(box.project) == ["thread"]
    box.attempt("fork", "child")
    assert (box.project / "child").exists()


def test_the_tree_has_no_privileges_and_seven_namespaces_of_its_own(box, origin):
    lines = box.attempt(*origin, "read", "/proc/self/status").stdout.splitlines()
    status = dict(line.split(":\t", 1) for line in lines if ":\t" in line)
    assert [int(status[f"Cap{name}"], 16) for name in ("Inh", "Prm", "Eff", "Bnd", "Amb")] == [0] * 5
    assert (status["NoNewPrivs"], status["Seccomp"]) == ("1", "2")
    script = "cd /proc/self/ns; readlink user mnt pid net ipc uts cgroup"
    inside = box.ok(script).split()
    assert len(inside) == 7 and not set(inside) & set(box.host(script).split())
