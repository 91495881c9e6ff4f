"""What a policy holds in a container, with aasm-oci in front of a real runtime."""

import json
import shutil
import subprocess

import pexpect
import pytest

from api import Api
from containers import share_the_hosts_network
from harness import HOG_OVERHEAD, REFUSED, SECRET, succeeded
from lab import FAR, FAR_OTHER, sink, web
from records import make_key

pytestmark = pytest.mark.static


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


def test_a_key_that_is_given_as_text_is_not_printed(box, oci):
    text = make_key(box, box.outside / "key")[0].read_text()
    message = oci.sh("true", env={"AASM_OCI_SIGN_KEY": text}).stderr
    assert "given as text" in message and text.splitlines()[1] not in message


def test_a_containers_receipt_is_signed_with_a_key_that_it_never_sees(box, oci):
    private, public = make_key(box, box.outside / "key")
    oci.config["mounts"].append({"destination": "/data/out", "source": str(box.outside), "options": ["rbind"]})
    script = "cat /data/out/key.pub /data/out/key"
    assert "PRIVATE KEY" in oci.sh(script).stdout
    output = oci.sh(script, env={"AASM_OCI_SIGN_KEY": str(private)}).stdout
    assert "PUBLIC KEY" in output and "PRIVATE KEY" not in output
    verify = ["receipt", "verify", "--key", public, "--jq", ".attestation.predicate.program.basis"]
    assert succeeded(oci.ask(*verify)) == "measured\n"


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
    if oci.root:
        shutil.chown(box.base, 0, 0)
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
    if oci.root:
        subprocess.run(["chown", "-R", "0:0", box.project, box.outside], check=True)
    box.host("git init -q; git config user.name Test; git config user.email user@example.test")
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
