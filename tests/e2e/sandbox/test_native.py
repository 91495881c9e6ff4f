"""What aasm-native has to supply by other means than namespaces."""

import errno
import os
import signal
import socket
import subprocess
from pathlib import Path

import pytest

from harness import GID, NATIVE, REPOSITORY, SECRET, UID, Listener, child_named, processes_with, succeeded, wait_for
from lab import read_all, web
from records import logged, receipt

pytestmark = [pytest.mark.usefixtures("backend"), pytest.mark.parametrize("backend", [NATIVE], indirect=True)]
ALLOWED = ["--allow-host", "svc.test"]


def test_home_and_tmpdir_are_the_runs_own_and_go_with_it(box):
    script = "echo x >~/a; echo x >$TMPDIR/b; mkdir -p ~/c/d; chmod 0 ~/c; git config user.name; echo $HOME $TMPDIR"
    name, directories = box.ok(script).splitlines()
    assert name == "Test User" and not any(map(os.path.exists, directories.split())) and not (box.home / "a").exists()


def test_the_home_keeps_its_path_and_a_run_beside_it_has_another_home(box):
    home, other_project = box.ok("echo $HOME"), box.ok("echo $HOME", cwd=box.outside)
    script = "echo mine >~/file; echo $HOME; read line; cat ~/file"
    first = box.start(*box.command("sh", "-c", script), stdin=subprocess.PIPE)
    assert first.stdout.readline() == home != other_project == box.ok("echo $HOME", cwd=box.outside)
    file = f"{home.strip()}/file"
    second = box.sh(f"cat ~/file {file}; echo x >{file}; chmod 0 {file}; rm -f {file}; echo $HOME")
    assert home != second.stdout == box.ok("echo $HOME")
    assert first.communicate("\n")[0] == "mine\n" and box.ok("echo $HOME") == home


def test_runs_that_start_at_once_each_have_a_home_of_their_own(box):
    script = "echo $$ >>~/file; echo $HOME; read line; test $(cat ~/file) = $$ && rm ~/file"
    runs = [box.start(*box.command("sh", "-c", script), stdin=subprocess.PIPE) for _ in range(8)]
    homes = {run.stdout.readline().strip() for run in runs}
    assert [run.communicate("\n")[1] or run.returncode for run in runs] == [0] * 8
    assert len(homes) == 8 and not any(map(os.path.exists, homes))


def test_nothing_is_left_when_the_supervisor_is_killed(box):
    box.env["TMPDIR"] = str(box.outside)
    run = box.start(*box.command("sh", "-c", "mkdir ~/a /tmp/a; touch ~/a/b /dev/shm/b; id; sleep 60"))
    run.stdout.readline()
    (parent,) = box.outside.iterdir()
    assert list(parent.iterdir())
    run.kill()
    wait_for(lambda: not list(parent.iterdir()))


def test_one_run_cannot_reach_anothers_home_and_a_killed_runs_is_swept_up(box):
    first = box.start(*box.command("sh", "-c", f"echo {SECRET} >~/file; chmod 500 ~; echo $HOME; sleep 60"))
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


@pytest.mark.parametrize("flags", [[], ["--deny", "**/.secret"], ["--trace", "off"]], ids=["plain", "deny", "no-shim"])
def test_every_process_reads_the_trees_entries_in_proc_and_no_others(box, flags):
    script = f"""grep ^Name /proc/self/status; cat /proc/thread-self/comm; (cd /proc/self; cat comm; true)
        ln -s /proc/self/comm link; cat link; cat /proc/$$/comm; {box.probe} read /proc/self/comm"""
    names = box.ok(script, flags=["--read", box.probe, *flags]).split()
    assert names == ["Name:", "grep", "cat", "sh", "cat", "sh", "probe"]
    outsider = box.start("sleep", "60")
    wait_for(lambda: box.bare("cat", f"/proc/{outsider.pid}/comm").stdout == "sleep\n")
    closed = [f"/proc/{outsider.pid}/{name}" for name in ("cmdline", "environ", f"task/{outsider.pid}/comm")]
    closed += [f"/proc/self/../{outsider.pid}/cmdline", f"/tmp/p/{outsider.pid}/cmdline", "/tmp/p/$PPID/environ"]
    attempts = f"cat {' '.join(closed)} /proc/$PPID/maps; readlink /tmp/p/$PPID/fd/3; echo x >/tmp/p/$PPID/comm"
    result = box.sh(f"ln -s /proc /tmp/p; {attempts}", flags=flags)
    assert result.stdout == "" and result.stderr.count("Permission denied") == len(closed) + 2


def test_leak_sanitizer_finds_a_leak_in_a_child_or_the_child_fails(box):
    box.write("leaky.c", "#include <stdlib.h>\nint main(void) { void *volatile p = malloc(9); p = 0; return 0; }")
    box.host("gcc -fsanitize=address -o leaky leaky.c")
    job = "./leaky; echo $?"
    found = box.sh(job, check_sanitizer=False)
    assert found.stdout == "1\n" and "9 byte(s) leaked" in found.stderr
    inner = f"{box.aasm} run --profile workspace --unprotect=/ --allow-degraded ipc exec -- sh -c"
    outer = ["--read", "/proc", "--read", box.prefix]
    unmediated = box.sh(f"{inner} '{job}'", flags=outer, check_sanitizer=False)
    assert unmediated.stdout == "1\n" and "LeakSanitizer cannot read /proc/self" in unmediated.stderr
    assert box.ok(f"{inner} 'LSAN_OPTIONS=detect_leaks=0 {job}'", flags=outer) == "0\n"


ACCOUNT = "import pwd; user = pwd.getpwuid(os.getuid()); print(*user[:2], user[4], user[5] == os.environ['HOME'])"


def with_etc(box, files, argv, script=""):
    for name, content in files.items():
        box.write(box.base / "etc" / name, content)
    return box.with_private_mounts(f"mount -t overlay -o ro,lowerdir={box.base}/etc:/etc none /etc; {script}", argv)


def test_the_user_database_has_the_runs_home(box):
    files = {"passwd": f"root:x:0:0::/root:/bin/sh\nann:x:{UID}:{GID}:Ann:{box.home}:/bin/sh\n"}
    assert succeeded(with_etc(box, files, box.command(*box.python_command(ACCOUNT)))) == "ann x Ann True\n"
    script = "cp /etc/passwd copy; cut -d: -f1 copy | sort; ! echo x >>/etc/passwd"
    assert succeeded(with_etc(box, files, box.command("sh", "-ec", script))) == "ann\nroot\n"


def test_an_account_that_only_a_name_service_holds_is_known_inside(box, missing):
    if not list(Path("/usr/lib").glob("libnss_extrausers.so.2")):
        missing("libnss-extrausers")
    box.write(box.base / "users/passwd", f"ann:{SECRET}:{UID}:{GID}:Ann:{box.home}:/bin/sh\n")
    box.write(box.base / "users/group", f"staffers:x:{GID}:\n")
    files = {
        "passwd": "root:x:0:0::/root:/bin/sh\n",
        "group": "root:x:0:\n",
        "nsswitch.conf": "passwd: extrausers\ngroup: extrausers\n",
    }
    mount, names = f"mount --bind {box.base}/users /var/lib/extrausers", ["sh", "-c", "id -un; id -gn"]
    for argv in (names, box.command(*names)):
        assert succeeded(with_etc(box, files, argv, mount)) == "ann\nstaffers\n"
    assert succeeded(with_etc(box, files, box.command(*box.python_command(ACCOUNT)), mount)) == "ann x Ann True\n"


@pytest.mark.slow
def test_javas_home_is_the_runs_and_it_can_list_interfaces_and_bind_udp(box, needs):
    needs("javac")
    body = """System.out.println(System.getProperty("user.home").equals(System.getenv("HOME")));
        System.out.println(java.net.NetworkInterface.getByName("lo").isLoopback());
        System.out.println(new java.net.DatagramSocket(0).getLocalPort() > 0);"""
    box.write("H.java", f"class H {{ public static void main(String[] a) throws Exception {{ {body} }} }}")
    assert box.ok("java H.java") == "true\n" * 3


@pytest.mark.parametrize("family", ["AF_INET", "AF_INET6"])
def test_a_udp_socket_has_a_port_and_reaches_nothing(box, family):
    host = Listener(socket.AF_INET, ("127.0.0.1", 0), socket.SOCK_DGRAM)
    script = f"""
        udp = socket.socket(socket.{family}, socket.SOCK_DGRAM)
        to = ("127.0.0.1" if udp.family == socket.AF_INET else "::ffff:127.0.0.1", {host.port})
        udp.bind(("", 0))
        print(udp.getsockname()[1], flush=True)
        sys.stdin.readline()
        for attempt in (
            lambda: udp.recv(9, socket.MSG_DONTWAIT),
            lambda: udp.sendto(b"x", to),
            lambda: udp.sendmsg([b"x"], [], 0, to),
            lambda: (udp.sendmsg([], [], socket.MSG_MORE, to), udp.sendmsg([b"x"], [], 0, to)),
            lambda: (udp.connect(to), udp.send(b"x")),
        ):
            try:
                attempt(), print("done")
            except OSError:
                print("failed")"""

    def outcome(argv):
        run = box.start(*argv, stdin=subprocess.PIPE)
        with socket.socket(type=socket.SOCK_DGRAM) as sender:
            sender.sendto(b"x", ("127.0.0.1", int(run.stdout.readline())))
        output, errors = run.communicate("\n")
        return set(output.split()), host.was_reached(), errors

    assert outcome(box.command(*box.python_command(script)))[:2] == ({"failed"}, False)
    assert outcome(box.python_command(script))[:2] == ({"done"}, True)
    fixed = box.python(f"socket.socket(socket.{family}, socket.SOCK_DGRAM).bind(('', {host.port}))")
    assert fixed.returncode and "UDP would reach the host's services" in fixed.stderr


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
