"""Real services, and apt, under rootless podman with many users mapped."""

import contextlib
import json
import os
import signal
from pathlib import Path

import pytest

from harness import AS_ROOT, processes_with, succeeded, wait_for
from lab import read_head
from services import ARCHIVE, PATH, SERVICES, additions, example_policy, show

pytestmark = pytest.mark.skipif(not (AS_ROOT and ARCHIVE.exists()), reason="runs as root, under make test-images")
FIRST_SUBORDINATE = 3000000
SETTINGS = """
[engine]
cgroup_manager = "cgroupfs"
events_logger = "file"
lock_type = "file"
conmon_env_vars = ["AASM_OCI_POLICY_DIR={0}", "AASM_STATE_DIR={1}", "PATH=/usr/sbin:/usr/bin"]
network_cmd_path = "{2}"
[network]
network_backend = "cni"
"""
# Podman starts slirp4netns for its bridge's route out. These tests want none, and so need no /dev/net/tun.
NO_UPLINK = """#!/bin/sh
[ "$1" != --help ] || exec echo --disable-host-loopback --mtu --cidr --enable-sandbox --enable-seccomp --enable-ipv6
echo 1 >&3
exec sleep 600
"""
BRIDGE = {"type": "bridge", "bridge": "test0", "isGateway": True}
ADDRESSES = {"type": "host-local", "subnet": "10.89.7.0/24"}


class Podman:
    pause = 0.3

    def __init__(self, box, lab):
        self.box, self.lab, self.port = box, lab, lab.free_port()
        self.policies, self.state, self.runtime = (box.mkdir(box.base / name) for name in ("policies", "state", "run"))
        box.env |= {"XDG_RUNTIME_DIR": str(self.runtime), "USER": "tester", "PATH": "/usr/sbin:/usr/bin"}
        box.env |= {"AASM_OCI_POLICY_DIR": str(self.policies), "AASM_STATE_DIR": str(self.state)}
        uplink = box.write(box.base / "no-uplink", NO_UPLINK, 0o755)
        box.write(box.home / ".config/containers/containers.conf", SETTINGS.format(self.policies, self.state, uplink))
        network = {"cniVersion": "0.4.0", "name": "test", "plugins": [{**BRIDGE, "ipam": ADDRESSES}]}
        box.write(box.home / ".config/cni/net.d/test.conflist", json.dumps(network))

    def call(self, *words, **options):
        return self.box.bare("podman", "--storage-driver=vfs", "--runtime=/usr/sbin/runc", *words, **options)

    def unpack(self, name):
        root = self.box.mkdir(self.box.base / name)
        added = self.box.write(self.box.base / "additions.tar", additions())
        for path in (ARCHIVE, added):
            with open(path, "rb") as archive:
                succeeded(self.call("unshare", "tar", "-xC", root, "--exclude=./dev/*", stdin=archive))
        return root

    def run(self, name, flags, command, policy=None):
        if policy:
            self.box.write(self.policies / f"{name}.yaml", policy)
            flags = [f"--runtime={self.box.prefix}/bin/aasm-oci", f"--annotation=io.aasm.policy={name}", *flags]
        return self.call("run", "--name", name, "-e", PATH, *flags, "--rootfs", self.unpack(name), *command)

    def inspect(self, name, field):
        return succeeded(self.call("container", "inspect", "-f", "{{%s}}" % field, name)).strip()

    def address(self, name):
        return self.inspect(name, ".NetworkSettings.Networks.test.IPAddress")

    def is_healthy(self, name):
        return not self.call("healthcheck", "run", name).returncode

    def dial_published(self):
        return self.lab.connect(self.port)


@pytest.fixture
def podman(box, lab, needs):
    needs("podman", "runc", "newuidmap")
    for name in ("subuid", "subgid"):
        Path(lab.etc, name).write_text(f"tester:{FIRST_SUBORDINATE}:65536\n")
    made = Podman(box, lab)
    yield made
    made.call("rm", "--force", "--all", "--time=0")
    with contextlib.suppress(FileNotFoundError):
        os.kill(int((made.runtime / "libpod/tmp/pause.pid").read_text()), signal.SIGKILL)
    wait_for(lambda: not processes_with(str(box.base)))


@pytest.mark.parametrize("name", SERVICES)
def test_service(podman, name):
    service, background = SERVICES[name], ["-d", "--network=test"]
    succeeded(podman.run("other", background, SERVICES["nginx"].command))
    flags = ["-p", f"127.0.0.1:{podman.port}:{service.port}"]
    flags += ["--health-cmd", service.health, "--health-interval=disable"]
    succeeded(podman.run(name, [*background, *flags, *service.flags], service.command, example_policy(name)))
    show(podman, name, 60)


APT_POLICY = """
filesystem:
  read: {allow: [/, /proc]}
  write: {allow: [/usr, /etc, /var, /tmp, %s]}
network: {allowlist: [svc.test]}
environment: {allow: ["*"]}
""" % ", ".join(f"/etc/{name}{suffix}" for name in ("shadow", "gshadow") for suffix in ("", "-"))
PACKAGE = """
mkdir -p p/DEBIAN p/usr/bin mirror; cp /bin/true p/usr/bin/as-root; chmod 4755 p/usr/bin/as-root
printf 'Package: sample\\nVersion: 1\\nArchitecture: all\\nMaintainer: T <t@example.test>\\nDescription: t\\n' \\
    >p/DEBIAN/control
printf '#!/bin/sh -e\\nuseradd -r sample\\ninstall -o sample -g sample -m 2755 /bin/true /usr/bin/as-sample\\n' \\
    >p/DEBIAN/postinst
chmod 755 p/DEBIAN/postinst; dpkg-deb --root-owner-group -b p mirror/sample.deb; cd mirror
{ cat ../p/DEBIAN/control; echo Filename: sample.deb; echo Size: $(stat -c %s sample.deb)
  echo SHA256: $(sha256sum <sample.deb | cut -c-64); } >Packages
"""


def test_apt_installs_a_package_with_a_user_and_set_id_programs(box, lab, podman):
    def mirror(connection, server):
        while head := read_head(connection):
            file = box.project / "mirror" / Path(head.split()[1].decode()).name
            status, body = (b"200 OK", file.read_bytes()) if file.is_file() else (b"404 Not Found", b"")
            connection.sendall(b"HTTP/1.1 %s\r\nContent-Length: %d\r\n\r\n%s" % (status, len(body), body))

    box.host(PACKAGE)
    script = f"""echo 'deb [trusted=yes] http://svc.test:{lab.serve(mirror).port} ./' >/etc/apt/sources.list
        rm -f /etc/apt/apt.conf.d/*mmdebstrap; apt-get update >&2; apt-get install -y sample >&2
        stat -c '%a %U' /usr/bin/as-root /usr/bin/as-sample; su sample -c 'id -un'"""
    result = podman.run("apt", ["--network=none"], ["sh", "-ec", script], APT_POLICY)
    print(result.stderr)
    assert succeeded(result) == "4755 root\n2755 sample\nsample\n" and "unsandboxed" not in result.stderr


def test_su_works_under_the_shipped_policy_which_hides_the_passwords(podman):
    policy = (Path(__file__).parents[2] / "oci/default.yaml").read_text()
    script = "su postgres -c 'id -un; touch /tmp/a $TMPDIR/b'; runuser -u redis -- id -un"
    script += "; stat -c %U /tmp/a; cat /etc/shadow"
    result = podman.run("su", ["--network=none"], ["sh", "-ec", script], policy)
    assert result.stdout == "postgres\nredis\npostgres\n" and "Permission denied" in result.stderr, result.stderr
