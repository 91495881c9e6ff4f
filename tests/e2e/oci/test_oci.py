"""aasm-oci in front of a real runtime. In a guest, that is crun, and runc as root."""

import json
import os
import signal
import shutil
import subprocess
import time
from pathlib import Path

import pexpect
import pytest

from api import Api
from containers import Runtime
from harness import HOG_OVERHEAD, REFUSED, SECRET, status_of, succeeded, wait_for
from lab import FAR, FAR_OTHER, sink, web
from records import make_key

IN_GUEST = "AASM_GUEST" in os.environ
RUNTIMES = ["crun", pytest.param("root-runc", marks=pytest.mark.slow_in_guest)] if IN_GUEST else ["runc"]
pytestmark = pytest.mark.static


@pytest.fixture(params=RUNTIMES)
def oci(request, box, lab, needs):
    words = request.param.split("-")
    program = "crun" if "crun" in words else "runc"
    needs(program, "busybox")
    made = Runtime(box, program, root="root" in words)
    yield made
    made.call("delete", "--force", made.name, confined=False)
    wait_for(lambda: not made.processes())
    assert made.leftovers() == []


def share_the_hosts_network(oci):
    oci.config["linux"]["namespaces"].remove({"type": "network"})


def test_files_and_the_environment_follow_the_policy_and_the_receipt_is_on_the_host(oci):
    script = "cat /data/public /data/secret; echo $GREETING$OTHER; touch /data/out/file && echo wrote; exit 7"
    result = oci.sh(script)
    assert (result.returncode, result.stdout) == (7, "public\nhello\nwrote\n"), result.stderr
    (body,) = oci.receipts()
    assert (body["backend"]["id"]["value"], body["execution"]["exit_code"]) == ("aasm-oci", 7)
    assert body["asserted_identity"]["agent_id"]["value"] == oci.name
    assert SECRET in oci.sh(script, confined=False).stdout


@pytest.mark.parametrize("network", ["veth", "mediated"])
def test_only_an_allowed_host_answers(oci, lab, network):
    served, forbidden = lab.serve(web), lab.serve(sink, FAR_OTHER)
    if network == "mediated":
        share_the_hosts_network(oci)
    oci.policy("network: {allowlist: [svc.test]}")
    script = f"ip link; wget -qO/dev/null http://svc.test:{served.port} && probe tcp {FAR_OTHER} {forbidden.port}"
    result = oci.sh(script)
    assert (served.connections, forbidden.settled()) == (1, b"") and ("eth0" in result.stdout) == (
        network == "veth"
    ), result
    egress = oci.receipts()[0]["domains"][2]
    assert (egress["domain"]["value"], egress["claim"]["value"]) == ("network_egress", "denied_before_execution")
    oci.policy(f"network: {{allowlist: [svc.test, {FAR_OTHER}]}}")
    oci.sh(script)
    assert forbidden.settled() == b"probe"


def test_with_no_grant_a_network_of_the_containers_is_closed(oci, lab):
    server = lab.serve(sink)
    share_the_hosts_network(oci)
    assert oci.run("probe", "tcp", FAR, server.port).returncode != 0 and server.connections == 0
    succeeded(oci.run("probe", "tcp", FAR, server.port, confined=False))
    assert server.settled() == b"probe"


@pytest.mark.parametrize("network", ["veth", "mediated"])
def test_a_secret_stays_on_the_host(box, oci, lab, network):
    api = Api(box, lab)
    key = box.write(box.outside / "key", SECRET + "-key")
    if network == "mediated":
        share_the_hosts_network(oci)
    for name in ("usr", "lib", "lib64"):
        oci.config["mounts"].append({"destination": f"/{name}", "source": f"/{name}", "options": ["rbind"]})
    oci.policy(f"credentials: {{brokered: [{{env: API_TOKEN, hosts: [svc.test], file: {key}}}]}}")
    output = succeeded(oci.sh(f'/usr/bin/curl -fsS -H "Authorization: $API_TOKEN" {api.url} && env'))
    assert api.header() == [SECRET + "-key"] and SECRET not in output + (oci.bundle / "config.json").read_text()


@pytest.mark.parametrize("network", ["veth", "mediated"])
def test_request_rules_hold(box, oci, lab, network):
    api = Api(box, lab)
    if network == "mediated":
        share_the_hosts_network(oci)
    for name in ("usr", "lib", "lib64"):
        oci.config["mounts"].append({"destination": f"/{name}", "source": f"/{name}", "options": ["rbind"]})
    oci.policy(f'network: {{http: [{{host: "svc.test:{api.port}", methods: [GET]}}]}}')
    output = succeeded(oci.sh(f"/usr/bin/curl -sS {api.url} && /usr/bin/curl -sSd x -w '%{{http_code}}' {api.url}"))
    assert [request.method for request in api.requests] == ["GET"] and output.endswith("403")


@pytest.mark.parametrize("form", ["command", "process"])
def test_an_exec_is_confined_and_has_its_own_receipt(box, oci, lab, form):
    server = lab.serve(web)
    oci.policy("network: {allowlist: [svc.test]}")
    oci.start()
    args = ["sh", "-c", f"cat /data/public /data/secret; wget -qO/dev/null http://svc.test:{server.port}"]

    def execute(**options):
        process = box.write(box.outside / "process.json", json.dumps({**oci.config["process"], "args": args}))
        words = ["--process", process, oci.name] if form == "process" else ["--cwd", "/data", oci.name, *args]
        return oci.call("exec", *words, **options)

    assert (succeeded(execute()), server.connections) == ("public\n", 1)
    assert [body["execution"]["exit_code"] for body in oci.receipts("--allow-unfinished")] == [None, 0]
    assert SECRET in execute(confined=False).stdout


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


def test_a_key_that_is_given_as_text_is_not_printed(box, oci):
    text = make_key(box, box.outside / "key")[0].read_text()
    message = oci.sh("true", env={"AASM_OCI_SIGN_KEY": text}).stderr
    assert "given as text" in message and text.splitlines()[1] not in message


def test_a_container_that_cannot_be_recorded_does_not_start(oci):
    assert succeeded(oci.sh("echo started")) == "started\n"
    shutil.rmtree(oci.state / "execution-receipts")
    oci.box.write(oci.state / "execution-receipts", "")
    result = oci.sh("echo started")
    assert (result.returncode, result.stdout) == (125, "") and "cannot be recorded" in result.stderr


def test_a_containers_receipt_is_signed_with_a_key_that_it_never_sees(box, oci):
    private, public = make_key(box, box.outside / "key")
    oci.config["mounts"].append({"destination": "/data/out", "source": str(box.outside), "options": ["rbind"]})
    script = "cat /data/out/key.pub /data/out/key"
    assert "PRIVATE KEY" in oci.sh(script).stdout
    output = oci.sh(script, env={"AASM_OCI_SIGN_KEY": str(private)}).stdout
    assert "PUBLIC KEY" in output and "PRIVATE KEY" not in output
    verify = ["receipt", "verify", "--key", public, "--jq", ".attestation.predicate.program.basis"]
    assert succeeded(oci.ask(*verify)) == "measured\n"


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


def test_with_hooks_alone_an_exec_is_confined_or_refused(box, oci):
    """Only a user with CAP_SYS_PTRACE over the runtime, as Podman has in its namespace, can wrap one."""
    config = oci.save("sh", "-c", "echo ready; exec sleep 60")
    edited = box.bare(box.prefix / "bin/aasm-oci", "hook", "precreate", input=config.read_text())
    box.write(config, succeeded(edited))
    process = box.start(*oci.command("run", "-b", oci.bundle, oci.name, confined=False))
    assert process.stdout.readline() == "ready\n", process.stderr.read()
    result = oci.call("exec", oci.name, "cat", "/data/public", "/data/secret", confined=False)
    assert result.returncode and result.stdout in ["public\n", *[""] * (not oci.root)], result.stderr


def test_a_hook_that_would_run_in_the_container_is_refused(oci):
    oci.config["hooks"] = {"startContainer": [{"path": "/bin/true"}]}
    assert oci.run("echo", "ran", confined=False).stdout == "ran\n"
    result = oci.run("echo", "ran")
    assert result.returncode and not result.stdout and "a startContainer hook would run" in result.stderr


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


def test_a_seccomp_profile_can_deny_calls_that_only_a_program_with_a_network_needs(oci):
    denied = {"names": ["getsockopt", "recvfrom"], "action": "SCMP_ACT_ERRNO"}
    oci.config["linux"]["seccomp"] = {"defaultAction": "SCMP_ACT_ALLOW", "syscalls": [denied]}
    assert succeeded(oci.run("echo", "started")) == "started\n"


def test_a_relative_file_of_a_secret_is_in_the_bundle(box, oci):
    oci.policy("credentials: {brokered: [{env: A, hosts: [a.test]}]}\nnetwork: {allowlist: [a.test]}")
    box.env["A_FILE"] = "key"
    box.write("key", SECRET)
    result = oci.run("echo", "started")
    assert result.stdout == "" and f"{oci.bundle}/key" in result.stderr
    box.write(oci.bundle / "key", SECRET)
    assert succeeded(oci.run("echo", "started")) == "started\n"


def test_a_mount_does_not_show_the_secret_or_the_receipts(box, oci):
    key = box.write(box.outside / "key", SECRET)
    box.write(box.outside / "beside", "beside")
    oci.config["mounts"].append({"destination": "/data/out", "source": str(box.outside), "options": ["bind"]})
    policy = "filesystem: {read: {allow: [/bin, /data]}}\n"
    box.write(oci.policies / "default.yaml", policy)
    assert oci.sh("cat /data/out/*").stdout == f"beside{SECRET}"
    box.write(
        oci.policies / "default.yaml", policy + f"credentials: {{brokered: [{{env: A, hosts: [a.test], file: {key}}}]}}"
    )
    assert oci.sh("cat /data/out/*").stdout == "beside"
    oci.policy("")
    oci.config["mounts"][-1]["source"] = str(box.base)
    script = "cat /data/out/state/execution-receipts/*; touch /data/out/state/planted /data/out/plain"
    assert oci.sh(script).stdout == "" and (box.base / "plain").exists() and not (oci.state / "planted").exists()
    assert "aasm-oci" in oci.sh(script, confined=False).stdout and (oci.state / "planted").exists()


def test_the_image_can_neither_redirect_a_write_grant_nor_unhide_roots_keys(box, oci):
    box.write(oci.bundle / "rootfs/root/.ssh/id_rsa", SECRET)
    (oci.bundle / "rootfs/tmp").symlink_to("/data/out")
    oci.config["process"]["env"].append("HOME=/elsewhere")
    box.write(oci.policies / "default.yaml", "filesystem: {write: {allow: [/tmp]}}")
    assert "the image's symlink /tmp leads" in oci.run("true").stderr
    box.write(oci.policies / "default.yaml", "filesystem: {read: {allow: [/]}, write: {allow: [/tmp, /data]}}")
    assert oci.sh("cat /root/.ssh/id_rsa; touch ~/file && echo saved").stdout == "saved\n"


def test_no_credential_store_can_be_made_in_a_home_that_was_missing(box, oci):
    box.write(oci.bundle / "rootfs/etc/passwd", "app:x:0:0::/data/out/app:/bin/sh\n")
    oci.config["process"]["env"].append("HOME=/elsewhere")
    result = oci.sh("cd /data/out; busybox mkdir -p app/notes app/.ssh; ls -A app")
    assert result.stdout == "notes\n" and "/data/out/app/.ssh: it is in a credential store" in result.stderr


@pytest.fixture
def workspace(box, oci):
    """The project is the container's working directory, with the host's git. /data/other is not granted."""
    box.host("git init -q; git config user.name Test; git config user.email user@example.test")
    if oci.root:
        subprocess.run(["chown", "-R", "0:0", box.project, box.outside], check=True)
    sources = {name: name for name in ("/usr", "/lib", "/lib64")} | {"/work": box.project, "/data/other": box.outside}
    for destination, source in sources.items():
        oci.config["mounts"].append({"destination": destination, "source": str(source), "options": ["rbind"]})
    oci.config["process"]["cwd"] = "/work"
    box.write(
        oci.policies / "default.yaml", "include: [workspace]\nfilesystem: {read: {deny: ['${WORKDIR}/**/*.pem']}}"
    )


@pytest.mark.parametrize("name", [".git/hooks/pre-commit", ".envrc", "sub/.envrc"])
def test_a_protected_path_holds_in_a_container(box, oci, workspace, name):
    script = f"busybox mkdir -p sub; echo x >{name}"
    result = oci.sh(script)
    assert result.returncode != 0 and not (box.project / name).exists()
    assert f"/work/{name}" in result.stderr and "--unprotect" not in result.stderr
    assert oci.receipts()[0]["domains"][1]["claim"]["value"] == "denied_before_execution"
    succeeded(oci.sh(script, confined=False))
    assert (box.project / name).exists()


def test_a_denied_pattern_holds_in_a_container(box, oci, workspace):
    box.write("a/b/key.pem", SECRET), box.write("a/b/key.txt", "public")
    assert oci.sh("cat a/b/*").stdout == "public"
    assert oci.sh("cat a/b/*", confined=False).stdout == f"{SECRET}public"


def test_git_commits_in_a_container(box, oci, workspace):
    result = oci.sh("echo x >file; /usr/bin/git add file && /usr/bin/git commit -qm inside")
    dropped = "aasm: dropped these variables, which environment.allow does not pass: GREETING, OTHER\n"
    assert (result.returncode, result.stderr) == (0, dropped)
    assert succeeded(oci.run("/usr/bin/git", "log", "--format=%s", confined=False)) == "inside\n"


def test_a_mode_changes_only_inside_the_grants_in_a_container(box, oci, workspace):
    files = [box.project / "file", box.outside / "file"]
    succeeded(oci.sh("touch file /data/other/file; busybox chmod 600 file /data/other/file", confined=False))
    for confined, modes in ((True, [0o666, 0o600]), (False, [0o666, 0o666])):
        result = oci.run("busybox", "chmod", "666", "file", "/data/other/file", confined=confined)
        assert [file.stat().st_mode & 0o777 for file in files] == modes and (result.returncode != 0) == confined


def test_a_terminal(box, oci):
    oci.config["process"]["terminal"] = True
    oci.save("sh", "-c", "tty; read line; echo got $line")
    command = [*box.as_user(), *map(str, oci.command("run", "-b", oci.bundle, oci.name))]
    terminal = pexpect.spawn(command[0], command[1:], env=box.env, encoding="utf-8", timeout=60)
    terminal.expect("/dev/pts/")
    terminal.sendline("typed")
    terminal.expect("got typed")
    terminal.expect(pexpect.EOF)


def test_a_musl_program_runs_and_is_observed(box, oci, needs):
    needs("musl-gcc")
    box.write("read.c", '#include <stdio.h>\nint main(void) { return fopen("/data/secret", "r") ? 0 : 9; }')
    box.host(f"musl-gcc -o {oci.bundle}/rootfs/bin/read read.c; mkdir {oci.bundle}/rootfs/lib")
    box.host(f"cp /lib/ld-musl-*.so.1 {oci.bundle}/rootfs/lib")
    result = oci.run("/bin/read")
    assert result.returncode == 9 and "denied: read /data/secret" in result.stderr
    assert oci.run("/bin/read", confined=False).returncode == 0


def test_the_annotation_chooses_the_policy_and_the_system_policy_joins(box, oci):
    box.write(oci.policies / "open.yaml", "filesystem: {read: {allow: [/bin, /data]}}")
    oci.config["annotations"] = {"io.aasm.policy": "open"}
    assert oci.run("cat", "/data/secret").stdout == SECRET
    if not oci.root:
        command = oci.command("run", "-b", oci.bundle, oci.name)
        result = box.with_system_policy("filesystem: {read: {deny: [/data/secret]}}", command)
        assert (result.returncode, result.stdout) == (1, "") and "Permission denied" in result.stderr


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


def test_a_confined_process_cannot_pass_for_a_supervisor(box, oci):
    policy = "filesystem: {read: {allow: [/bin, /proc, /dev/aasm]}}\nnetwork: {allowlist: [a.test]}\n"
    box.write(oci.policies / "default.yaml", policy + "ipc: {unix_sockets: []}")
    result = oci.run("sh", "-c", "/dev/aasm/bin/aasm-oci aasm-enter echo started")
    assert (result.returncode, result.stdout, len(oci.receipts())) == (REFUSED, "", 1)


@pytest.mark.cgroup
def test_a_ceiling_holds_or_the_container_does_not_start(oci):
    oci.policy("resources: {max_pids: 20, max_memory_bytes: 64M, max_cpus: 1.5}")
    result = oci.run("hog", "processes", 40)
    if not oci.root:
        assert result.returncode != 0 and result.stdout == ""
        return
    assert int(succeeded(result)) == 20 - HOG_OVERHEAD - 1
    assert oci.run("hog", "memory", 100).stdout == "signal 9\n"
    oci.config["linux"]["resources"] = {"unified": {"pids.max": "max"}}
    assert "max_pids: the runtime has not set it" in oci.run("true").stderr
    oci.policy("")
    assert oci.run("hog", "processes", 40).stdout == "40\n"
