"""What aasm-native has to supply by other means than namespaces."""

import errno
import os
import signal
import socket
from pathlib import Path

import pytest

from harness import NATIVE, REPOSITORY, SECRET, Listener, child_named, processes_with, succeeded, wait_for
from lab import read_all, web
from records import logged, receipt

pytestmark = [pytest.mark.usefixtures("backend"), pytest.mark.parametrize("backend", [NATIVE], indirect=True)]
ALLOWED = ["--allow-host", "svc.test"]


def test_home_and_tmpdir_are_the_runs_own_and_go_with_it(box):
    script = "echo x >~/a; echo x >$TMPDIR/b; mkdir -p ~/c/d; chmod 0 ~/c; git config user.name; echo $HOME $TMPDIR"
    name, directories = box.ok(script).splitlines()
    assert name == "Test User" and not any(map(os.path.exists, directories.split())) and not (box.home / "a").exists()
    assert box.sh(f"echo x >/tmp/{box.base.name}.x").returncode and not os.path.exists(f"/tmp/{box.base.name}.x")


def test_one_run_cannot_reach_anothers_home_and_a_killed_runs_is_swept_up(box):
    first = box.start(*box.command("sh", "-c", f"echo {SECRET} >~/file; echo $HOME; sleep 60"))
    file = Path(first.stdout.readline().strip(), "file")
    assert box.attempt("read", file, flags=["--read", "/"]).stdout == "" and file.read_text() == f"{SECRET}\n"
    first.kill()
    first.communicate()
    wait_for(lambda: box.run("true").returncode == 0 and not file.exists())


def test_a_run_starts_though_another_sweeps_its_directory_before_it_is_locked(box, needs):
    needs("strace")
    # LeakSanitizer cannot work in a traced process.
    box.env |= {"TMPDIR": str(box.outside), "LSAN_OPTIONS": "detect_leaks=0"}
    parent = Path(box.ok("echo $HOME").strip()).parents[1]
    held = ["strace", "-o", box.base / "calls", "--inject=mkdirat:signal=SIGSTOP:when=1"]
    first = box.start(*held, *box.command("sh", "-c", "echo ran >~/file; cat ~/file"))
    wait_for(lambda: os.listdir(parent) and "stopped by" in (box.base / "calls").read_text())
    assert box.run("true").returncode == 0 and not os.listdir(parent)
    os.kill(child_named(first.pid, "aasm"), signal.SIGCONT)
    assert first.communicate()[0] == "ran\n" and first.returncode == 0


def test_a_grant_under_the_home_is_found_under_the_runs_home(box):
    box.write(box.home / ".config/tool/settings", "found")
    assert box.ok("cat ~/.config/tool/settings", flags=["--read", box.home / ".config/tool"]) == "found"
    assert f"--read {box.home}/.config/tool/settings" in box.sh("cat ~/.config/tool/settings").stderr


def test_descendants_read_their_own_proc_entries_only_when_proc_is_granted(box):
    assert box.run("cat", "/proc/self/status").returncode == 0
    denied = box.sh("cat /proc/self/status; exit 1")
    assert denied.stdout == "" and "--read /proc" in denied.stderr
    assert "Name:\tcat" in box.ok("cat /proc/self/status; true", flags=["--read", "/proc"])


def test_new_terminals_work_and_the_users_others_are_out_of_reach(box):
    script = "import pty; ours, theirs = pty.openpty(); os.write(ours, b'typed\\n'); print(os.read(theirs, 9))"
    assert succeeded(box.python(script)) == "b'typed\\n'\n"
    _, terminal = os.openpty()
    os.fchmod(terminal, 0o666)
    assert box.attempt("write", os.ttyname(terminal)).returncode == errno.EACCES
    assert box.bare(box.probe, "write", os.ttyname(terminal)).returncode == 0


def test_the_sandbox_ends_if_its_init_is_killed(box):
    word = f"marker-{box.base.name}"
    run = box.start(*box.command("sh", "-c", f"setsid sh -c 'echo; sleep 60; : {word}' & sleep 60"))
    run.stdout.readline()
    os.kill(child_named(run.pid, "aasm-launch"), signal.SIGKILL)
    assert run.wait(20) == 137 and not processes_with(word)


@pytest.mark.slow
def test_connects_from_threads_and_without_blocking_keep_their_options(box, lab):
    server = lab.serve()
    script = """
        import concurrent.futures, select
        def talk(number):
            with socket.socket() as client:
                client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                client.setblocking(False)
                assert client.connect_ex(("svc.test", int(sys.argv[1]))) in (0, errno.EINPROGRESS)
                select.select([], [client], [])
                assert not client.getblocking() and client.getsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY)
                client.send(b"%d" % number)
                select.select([client], [], [])
                return int(client.recv(9))
        print(list(concurrent.futures.ThreadPoolExecutor(16).map(talk, range(300))) == list(range(300)))"""
    assert succeeded(box.python(script, server.port, flags=ALLOWED)) == "True\n"


@pytest.mark.parametrize(
    "then, results",
    [
        ("server.accept()", "EINPROGRESS EALREADY EALREADY 0 EISCONN"),
        ("server.close()", "EINPROGRESS EALREADY EALREADY ECONNREFUSED ECONNREFUSED"),
    ],
)
def test_connecting_a_pending_socket_again_gives_what_it_gives_outside(box, then, results):
    script = f"""
        import select
        server = socket.create_server(("127.0.0.1", 0), backlog=0)
        address = server.getsockname()
        filler, client = socket.create_connection(address), socket.socket()
        client.setblocking(False)
        results = [client.connect_ex(address) for _ in range(3)]
        {then}
        select.select([], [client], [])
        results.append(client.connect_ex(address))
        while (last := client.connect_ex(address)) in (errno.EINPROGRESS, errno.EALREADY):
            pass
        print(*(errno.errorcode.get(result, 0) for result in [*results, last]))"""
    assert succeeded(box.bare(*box.python_command(script))) == succeeded(box.python(script)) == f"{results}\n"


@pytest.mark.slow
def test_changing_the_address_during_the_call_gains_nothing(box):
    forbidden = Listener(socket.AF_INET, ("127.0.0.1", 0))
    source = box.write("swap.c", (REPOSITORY / "tests/e2e/programs/swap_address.c").read_text())
    box.host(f"gcc -O1 -pthread -o swap {source}")
    assert int(box.ok(f"./swap {forbidden.port}")) > 0 and not forbidden.was_reached()
    box.host(f"./swap {forbidden.port}")
    assert forbidden.was_reached()


@pytest.mark.parametrize("same", [True, False], ids=["same-port", "another-port"])
def test_a_published_server_answers(box, lab, same):
    inside = lab.free_port()
    outside = inside if same else inside - 1000
    script = f"server = socket.create_server(('', {inside})); print(flush=True); server.accept()[0].send(b'inside')"
    run = box.start(*box.command(*box.python_command(script), flags=["--publish", f"{outside}:{inside}"]))
    run.stdout.readline()
    assert read_all(lab.connect(outside)) == b"inside"


def test_it_needs_nothing_that_a_restricted_pod_denies(box, lab):
    server = lab.serve(web)
    pod = [
        word
        for call in ("clone3", "unshare", "pidfd_getfd", "process_vm_readv")
        for word in (box.prefix / "helpers/pretend", f"no-{call}")
    ]
    box.flags = []
    result = box.bare(*pod, *box.command("curl", "-fsS", f"svc.test:{server.port}", flags=ALLOWED))
    assert (result.returncode, server.connections) == (0, 1) and "using aasm-native" in result.stderr


def test_the_shim_and_the_receipt_work(box):
    assert "credential store" in box.sh("cat ~/.ssh/id_ed25519").stderr
    assert str(box.key) in [event["target"] for event in logged(box, type="denial")]
    assert receipt(box)["body"]["backend"]["id"]["value"] == NATIVE
    succeeded(box.bare(box.aasm, "receipt", "verify"))


def test_a_change_to_a_protected_file_is_refused_and_a_commit_is_not(box):
    box.host("git init -q")
    result, report = box.reported("sh", "-ec", "echo x >file; git add file; git commit -qm x")
    assert (result.returncode, result.stderr, report["posture"]) == (0, "", "ready")
    hook = box.project / ".git/hooks/pre-commit"
    refused = box.sh(f"echo x >{hook}")
    assert refused.returncode != 0 and "--unprotect" in refused.stderr and not hook.exists()
    box.ok(f"echo x >{hook}", flags=["--unprotect", hook])
    assert hook.read_text() == "x\n"
