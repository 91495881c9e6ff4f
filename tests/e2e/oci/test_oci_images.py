"""What unmodified images need of aasm-oci: IPC, a root that changes user, their variables, and hints that fit."""

import json
import re
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from containers import Runtime
from harness import AS_ROOT, GID, REPOSITORY, SECRET, UID, processes_with, succeeded, wait_for
from lab import FAR, web

pytestmark = pytest.mark.static
KEPT = "CHOWN DAC_OVERRIDE FOWNER FSETID KILL SETGID SETUID SETPCAP NET_BIND_SERVICE".split()
DROPPED = "DAC_READ_SEARCH MKNOD NET_RAW SETFCAP SYS_ADMIN SYS_CHROOT SYS_PTRACE SYS_RESOURCE".split()
FILES = "filesystem: {read: {allow: [/bin, /proc, /data/public]%s}, write: {allow: [/data/out, /srv]}}\n"
# With a deny rule in a grant, the file mediator makes every call there. Without, the kernel makes most.
PLAIN, MEDIATED = FILES % "", FILES % ", deny: [/srv/denied]"


class Image(Runtime):
    def __init__(self, box):
        super().__init__(box, "runc", root=True)
        self.tree = self.bundle / "rootfs"
        box.write(self.tree / "bin/steps", (box.prefix / "helpers/steps").read_bytes(), 0o755)
        box.write(self.tree / "srv/denied", SECRET, 0o600)
        box.write(self.tree / "etc/passwd", "root:x:0:0::/root:/bin/sh\napp:x:5:5::/:/bin/sh\n")
        box.mkdir(self.tree / "tmp").chmod(0o1777)
        for name in "stat chown chmod mkdir grep ln seq su".split():
            (self.tree / "bin" / name).symlink_to("busybox")
        self.config["root"]["readonly"] = False
        self.config["mounts"] += [
            {"destination": "/dev/shm", "type": "tmpfs", "source": "shm"},
            {"destination": "/dev/mqueue", "type": "mqueue", "source": "mqueue"},
        ]
        self.give(KEPT)
        self.use(PLAIN)

    def use(self, policy):
        self.box.write(self.policies / "default.yaml", policy)

    def give(self, names):
        sets = dict.fromkeys(["bounding", "effective", "permitted"], [f"CAP_{name}" for name in names])
        self.config["process"]["capabilities"] = sets

    def both(self, script):
        """The words that it prints under aasm-oci, and under runc alone. Each starts with the same /srv."""
        shutil.rmtree(self.tree / "srv/work", ignore_errors=True)
        confined = self.sh(f"mkdir /srv/work; cd /srv/work; {script}")
        shutil.rmtree(self.tree / "srv/work")
        control = self.sh(f"mkdir /srv/work; cd /srv/work; {script}", confined=False)
        print(confined.stderr, control.stderr)
        return confined.stdout.split(), control.stdout.split()


@pytest.fixture(scope="module")
def many_users():
    """A user namespace in which the tests' account is root, as podman makes one. It has an IPC namespace too."""
    if not AS_ROOT:
        pytest.skip("only root can map several users")
    holder = subprocess.Popen(["unshare", "-Ui", "sh", "-c", "echo; exec cat"], stdin=-1, stdout=-1)
    holder.stdout.readline()
    for name, first in (("uid_map", UID), ("gid_map", GID)):
        Path(f"/proc/{holder.pid}/{name}").write_text(f"0 {first} 100")
    yield ["nsenter", f"--target={holder.pid}", "--user", "--ipc"]
    holder.communicate(timeout=20)


@pytest.fixture
def image(box, lab, needs, many_users):
    needs("runc", "busybox")
    made = Image(box)
    box.enter = [*box.enter, *many_users]
    yield made
    made.call("delete", "--force", made.name, confined=False)
    wait_for(lambda: not made.processes())


def test_ipc_needs_a_namespace_that_is_not_the_hosts(image, many_users):
    script = "steps shm sem msg mq=/queue"
    assert image.both(script) == (["ok"] * 4, ["ok"] * 4)
    namespaces = image.config["linux"]["namespaces"]
    namespaces.remove({"type": "ipc"})
    for entry in ([], [{"type": "ipc", "path": f"/proc/{many_users[1].split('=')[1]}/ns/ipc"}]):
        image.config["linux"]["namespaces"] = namespaces + entry
        confined, control = image.both(script)
        assert "ok" not in confined and len(confined) == 4 and control == ["ok"] * 4


def test_a_pod_shares_its_ipc_namespace_and_an_exec_its_shared_memory(image):
    first = image.start("echo shared >/dev/shm/file; echo ready; exec sleep 60")
    assert succeeded(image.call("exec", image.name, "cat", "/dev/shm/file")) == "shared\n"
    pid = json.loads(succeeded(image.call("state", image.name)))["pid"]
    image.config["linux"]["namespaces"][1]["path"] = f"/proc/{pid}/ns/ipc"
    image.save("steps", "shm")
    assert image.call("run", "-b", image.bundle, f"{image.name}-2").stdout == "ok\n"
    image.call("kill", image.name, "TERM")
    first.wait(20)


def test_the_hosts_shared_memory_is_not_granted_by_a_mount(box, image):
    box.bare("sh", "-c", f"echo {SECRET} >/dev/shm/{image.name}")
    image.config["mounts"][-2] = {"destination": "/dev/shm", "source": "/dev/shm", "options": ["rbind"]}
    assert image.both(f"cat /dev/shm/{image.name}") == ([], [SECRET])


@pytest.mark.parametrize("policy", [PLAIN, MEDIATED], ids=["plain", "mediated"])
def test_each_caller_has_its_own_rights_and_no_more(image, policy):
    image.use(policy)
    attempts = "read=roots write=roots chmod=roots chown=roots remove=roots mkdir=new read=groups write=/tmp/roots"
    script = f"""
        mkdir own; chown -R 5:6 own; touch roots groups /tmp/roots own/private; chmod 600 roots
        chown 0:9 groups; chmod 640 groups; chown 5 own/private; chmod 600 own/private
        steps thread group=9 gid=6 uid=5 {attempts} write=own/a fork mkdir=own/b chmod=own/a write=/tmp/c peer=own/s
        stat -c %u:%g own/a own/b /tmp/c; steps remove=/tmp/c remove=/tmp/roots
        steps ineffective read=own/private write=own/d chmod=own/a write=e
        steps fsuid=5 read=roots write=own/f fsuid=0 read=roots
        steps euid=5 read=/srv/work/roots write=/srv/work/own/g grow=/srv/work/own/g euid=0 read=roots chmod=roots
        stat -c %u own/f own/g; su app -c 'id -u; cat roots || echo refused'; steps chown=roots"""
    confined, control = image.both(script)
    assert confined == control
    assert confined[4:12] == "EACCES EACCES EPERM EPERM EACCES EACCES ok EACCES".split()
    assert confined[12:21] == ["ok"] * 6 + ["5:6"] * 3


def test_each_user_reads_and_edits_a_git_config_without_its_token(box, image):
    git = image.tree / "srv/.git"
    config = box.write(git / "config", f"[http]\n\textraheader = {SECRET}\n")
    box.write(git / "HEAD", "ref: refs/heads/main\n")
    image.config["process"]["cwd"] = "/srv"
    edit = "cat .git/config >.git/lock; echo [new] >>.git/lock; busybox mv .git/lock .git/config"
    script = f"""chown -R 5:5 .git; cat .git/config; su app -c 'cat .git/config; {edit}'; cat .git/config
        chown 0 .git/config; chmod 600 .git/config; cat .git/config; steps uid=5 read=.git/config"""
    shown = '[http]\n\textraheader = ""\n'
    assert image.sh(script).stdout == shown * 2 + f"{shown}[new]\n" * 2 + "ok\nEACCES\n"
    assert config.read_text() == f"[http]\n\textraheader = {SECRET}\n[new]\n"


def test_a_change_of_user_survives_signals_and_threads(image):
    image.use(MEDIATED)
    steps = "steps thread thread thread euid=5 fork thread euid=0 gid=5 uid=5 chmod=own"
    # Before Landlock ABI 6 kill is mediated, and the SIGCHLD of the stop can fail the next one with EINTR.
    resume = "while ! kill -CONT $! && [ -e /proc/$! ]; do :; done"
    script = f"""cd /srv; touch own; chown 5 own
        for i in $(seq 20); do {steps} &
        for n in 1 2 3; do kill -STOP $!; {resume}; done; wait $!; done"""
    result = image.sh(script)
    print(result.stderr)
    assert result.stdout.split() == ["ok"] * 200


def test_without_ptrace_a_new_user_is_refused_until_it_executes_a_program(image):
    image.use(MEDIATED)
    refused = {"names": ["ptrace", "process_vm_readv", "process_vm_writev"], "action": "SCMP_ACT_ERRNO"}
    image.config["linux"]["seccomp"] = {"defaultAction": "SCMP_ACT_ALLOW", "syscalls": [refused]}
    confined, control = image.both("chmod 777 .; steps uid=5 write=a; su app -c 'touch b'; stat -c %n:%u *")
    assert (confined, control) == (["ok", "EACCES", "b:5"], ["ok", "ok", "a:5", "b:5"])


def test_a_user_who_is_not_root_keeps_an_ambient_capability(image):
    image.give(["NET_BIND_SERVICE", "NET_RAW"])
    sets = image.config["process"]["capabilities"]
    sets["ambient"] = sets["inheritable"] = sets["permitted"]
    image.config["process"] |= {"user": {"uid": 5, "gid": 5}}
    assert image.run("grep", "CapEff", "/proc/self/status").stdout == "CapEff:\t0000000000000400\n"


def test_the_private_home_and_scratch_serve_the_user_that_the_entrypoint_becomes(image):
    image.config["process"]["env"].append("HOME=/root")
    steps = "steps gid=5 uid=5 write=$HOME/file write=$TMPDIR/file write=/tmp/file write=/dev/shm/file"
    assert image.sh(f"{steps}; exec {steps}").stdout.split() == ["ok", "ok", "EACCES"] + ["ok"] * 9


@pytest.mark.parametrize("without", ["", "KILL"])
def test_signals_and_the_runs_end_reach_another_user(image, without):
    image.give(set(KEPT) - {without})
    first = image.start("exec su app -c 'trap \"echo stopping; exit 3\" TERM; echo ready; sleep 60 & wait'")
    left = f"steps uid=5 write=/tmp/up pause={image.name} >/dev/null & until [ -e /tmp/up ]; do sleep 0.01; done"
    succeeded(image.call("exec", image.name, "sh", "-c", left))
    assert not processes_with(f"pause\0{image.name}")
    image.call("kill", image.name, str(signal.SIGTERM.value))
    assert (first.stdout.read(), first.wait(20)) == ("stopping\n", 3)


def test_only_harmless_capabilities_are_kept_and_the_receipt_names_them(box, image):
    image.give(KEPT + DROPPED)
    assert image.sh("grep -E 'Cap(Prm|Eff|Bnd)' /proc/self/status").stdout.split()[1::2] == ["00000000000005fb"] * 3
    said = succeeded(box.bare(box.aasm, "receipt", "inspect"))
    assert re.findall(r"CAP_(\w+)", said) == KEPT and "no capabilities" not in said and "--user" not in said


def test_set_id_bits_can_be_set_in_the_image_and_not_on_a_volume(image):
    confined, control = image.both("touch a /data/out/b; steps setid=a setid=/data/out/b; stat -c %a a /data/out/b")
    assert (confined, control) == (["ok", "EPERM", "6755", "644"], ["ok", "ok", "6755", "6755"])


@pytest.mark.parametrize("policy", [PLAIN, MEDIATED], ids=["plain", "mediated"])
def test_root_cannot_reach_the_supervisor_or_init(image, policy):
    """The control is the same attempt on a process of the program's own."""
    image.give(KEPT + DROPPED)
    image.use(policy)
    attempts = "read=/proc/$p/mem read=/proc/$p/environ read=/proc/$p/fd/0 signal=$p ptrace=$p"
    # The shell opens the child's input after the fork.
    script = f"sleep 60 & until grep -q sleep /proc/$!/comm; do :; done; for p in $! 1 $PPID; do steps {attempts}; done"
    result = image.sh(f"{script}; steps monitor=$(echo /dev/aasm/monitors/[0-9]*)")
    outcomes = result.stdout.split()
    assert outcomes[:5] == ["ok"] * 5 and len(outcomes) == 16 and "ok" not in outcomes[5:], result


def test_root_cannot_ask_the_monitor_whose_socket_is_granted(image):
    image.use(PLAIN.replace("/bin,", "/bin, /dev/aasm/monitors,"))
    result = image.sh("ls /dev/aasm/monitors | grep -c :; steps monitor=$(echo /dev/aasm/monitors/[0-9]*)")
    assert result.stdout.split()[0] == "1" and result.stdout.split()[1] in ("EACCES", "ECONNRESET")


@pytest.mark.parametrize("path", ["/data/secret", "/srv/denied"])
def test_root_cannot_reach_a_path_that_is_denied_or_not_granted(image, path):
    image.give(KEPT + DROPPED)
    image.use(MEDIATED)
    before = (image.tree / path[1:]).stat()
    steps = f"read={path} read=soft write={path} link={path} chmod={path} chown={path} mknod=node move={path} chroot=."
    confined = image.sh(f"cd /srv; ln -s {path} soft; steps handle={path} {steps}; steps euid=5 {steps}").stdout.split()
    after = (image.tree / path[1:]).stat()
    assert confined.count("ok") == 1 and len(confined) == 20
    assert (after.st_mode, after.st_uid, after.st_nlink) == (before.st_mode, before.st_uid, 1)
    assert image.sh(f"cd /srv; steps {steps}", confined=False).stdout.split() == ["ok"] * 9


def test_root_cannot_read_a_brokered_secret(box, image):
    image.use(f"{MEDIATED}environment: {{allow: ['*']}}\nnetwork: {{allowlist: [svc.test]}}\n{BROKERED}")
    image.config["process"]["env"].append(f"API_TOKEN={SECRET}")
    confined, control = image.both("env; cat /proc/[0-9]*/environ")
    assert SECRET not in "".join(confined) and "API_TOKEN=" in "".join(confined) and SECRET in "".join(control)


BROKERED = "credentials: {brokered: [{env: API_TOKEN, hosts: [svc.test]}]}"
VARIABLES = ["POSTGRES_PASSWORD=dummy", "HOME=/data", "LD_LIBRARY_PATH=/lib", "http_proxy=http://proxy.test:3128"]


def test_the_shipped_policy_passes_an_images_variables_and_another_names_what_it_drops(image):
    image.config["process"]["env"] += VARIABLES
    image.use((REPOSITORY / "oci/default.yaml").read_text())
    result = image.run("env")
    assert set(image.config["process"]["env"]) <= set(result.stdout.split()) and not result.stderr
    image.use(f"{PLAIN}environment: {{allow: [GREETING]}}")
    result = image.run("env")
    assert "GREETING" in result.stdout and "dummy" not in result.stdout + result.stderr
    assert "environment.allow does not pass: LD_LIBRARY_PATH, OTHER, POSTGRES_PASSWORD\n" in result.stderr
    assert "another proxy or a credential of aasm's: http_proxy\n" in result.stderr


def test_the_shipped_policy_hides_a_pods_service_account_unless_it_is_named(box, image):
    """In an image whose /var/run is no link to /run, which a grant of / leaves out anyway."""
    account = "/var/run/secrets/kubernetes.io/serviceaccount"
    volume = box.write(box.base / "account/..1/token", SECRET).parents[1]
    (volume / "token").symlink_to("..1/token")
    image.config["mounts"].append({"destination": account, "source": str(volume), "options": ["rbind", "ro"]})
    image.config["process"]["env"].append("KUBERNETES_SERVICE_HOST=api.test")
    shipped, script = (REPOSITORY / "oci/default.yaml").read_text(), f"cat /data/public {account}/token"
    image.use(shipped)
    assert image.sh(script).stdout == "public\n"
    image.use(shipped.replace("[/, ", f"[/, {account}, "))
    assert image.sh(script).stdout == f"public\n{SECRET}"


def test_hints_name_keys_and_no_flags(box, image, lab):
    port = lab.serve(web).port
    rules = f"allowlist: [svc.test], hosts: {{pin.test: {FAR}}},"
    rules += f" http: [{{host: 'svc.test:{port}', methods: [GET], paths: [/a]}}]"
    image.use(f"{PLAIN}network: {{{rules}}}")
    request = f"echo -ne 'GET /b HTTP/1.1\\r\\nHost: svc.test:{port}\\r\\n\\r\\n' | nc svc.test {port}"
    result = image.sh(f"{request}; wget -q http://other.test; exit 1")
    explained = succeeded(image.ask("explain")) + succeeded(image.ask("receipt", "inspect")).replace("--json", "")
    unrunnable = image.run("/data/secret").stderr
    image.use(f"{PLAIN}resources: {{max_tmp_bytes: 1M}}")
    refused = image.run("true").stderr
    assert " 403 " in result.stdout and "network.http" in result.stdout
    assert "to allow it, add 'other.test' to network.allowlist" in result.stderr
    assert "add to network.allowlist: pin.test" in result.stderr
    assert "add 'other.test' to network.allowlist" in explained and "filesystem.read.allow" in unrunnable
    assert "isolation.allow_degraded: [resource]" in refused
    assert not re.findall(r" --[a-z].*", result.stdout + result.stderr + explained + unrunnable + refused)
