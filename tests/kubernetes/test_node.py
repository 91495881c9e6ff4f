"""The DaemonSet's commands, with the image as their root, and rootless runc through what they install."""

import re
import shutil
import subprocess
from pathlib import Path

import pytest

from api import Api
from chart import render
from containers import POLICY, Runtime
from harness import SECRET, succeeded, wait_for
from lab import web
from projected import Projected


class Node:
    def __init__(self, box, build):
        self.box, self.image = box, box.mkdir(box.base / "image")
        layout = box.mkdir(box.base / "layout")
        box.host(f"tar -xf {shutil.copy(build / 'aasm-image.tar', box.base)} -C {layout}")
        layer = max(layout.glob("blobs/sha256/*"), key=lambda path: path.stat().st_size)
        box.host(f"tar -xf {layer} -C {self.image}")
        rendered = render("job.enabled=false", "node.enabled=true")
        self.pod = rendered["DaemonSet"]["spec"]["template"]["spec"]
        self.config = Projected(box, box.base / "config", rendered["ConfigMap"]["data"])
        self.programs, self.policies = box.mkdir(box.base / "programs"), box.mkdir(box.base / "node-policies")

    def command(self, kind):
        (container,) = self.pod[kind]
        sources = {"programs": self.programs, "policies": self.policies, "config": self.config.path}
        words = ["bwrap", "--die-with-parent", "--bind", self.image, "/", "--proc", "/proc", "--dev", "/dev"]
        for mount in container["volumeMounts"]:
            words += ["--ro-bind" if mount.get("readOnly") else "--bind", sources[mount["name"]], mount["mountPath"]]
        return [*words, "--remount-ro", "/", "--chdir", "/", *container["command"]]

    def install(self):
        succeeded(self.box.bare(*self.command("initContainers")))
        return (self.programs / "current").resolve()

    def follow_policies(self):
        watcher = self.box.start(*self.command("containers"))
        assert "installed" in watcher.stderr.readline()
        return watcher


@pytest.fixture
def node(box, build, needs, missing):
    needs("bwrap")
    if not shutil.which("helm"):
        missing("helm")
    return Node(box, build)


@pytest.fixture
def runc(box, lab, node, needs):
    needs("runc", "busybox")
    made = Runtime(box, "runc")
    box.env["AASM_OCI_POLICY_DIR"] = str(node.policies)
    box.prefix = node.programs / "current"
    box.aasm = box.prefix / "bin/aasm"
    yield made
    made.call("delete", "--force", made.name, confined=False)
    wait_for(lambda: not made.processes())


def test_a_container_runs_on_through_an_upgrade(box, lab, node, runc):
    served = lab.serve(web)
    node.config.swap({"default.yaml": POLICY + "network: {allowlist: [svc.test]}"})
    first = node.install()
    node.follow_policies()
    work = f"cat /data/public /data/secret; wget -qO/dev/null http://svc.test:{served.port}"
    runc.save("sh", "-c", f"echo ready; read line; {work}")
    running = box.start(*runc.command("run", "-b", runc.bundle, runc.name), stdin=subprocess.PIPE)
    assert running.stdout.readline() == "ready\n", running.stderr.read()

    inode = (first / "bin/aasm-oci").stat().st_ino
    assert node.install() == first and (first / "bin/aasm-oci").stat().st_ino == inode
    with open(node.image / "node/bin/aasm-oci", "ab") as program:
        program.write(b"another build")
    assert node.install() != first
    assert succeeded(runc.call("exec", runc.name, "sh", "-c", work)) == "public\n"
    assert running.communicate("\n", timeout=30)[0] == "public\n"
    assert (succeeded(runc.sh(work)), served.connections) == ("public\n", 3)
    assert SECRET in runc.sh("cat /data/secret", confined=False).stdout
    assert box.host(f"{box.aasm} receipt summary {runc.state} --jq .outcomes.succeeded") == "3\n"


def test_its_programs_use_none_of_the_nodes_libraries(box, lab, node, runc):
    release = node.install()
    stand_in = (release / "bin/aa-proxy").read_bytes()
    dynamic = [path for path in release.glob("[bl]i*/**/*") if path.is_file() and path.read_bytes() == stand_in]
    assert {"aa-proxy", "aa-proxy-tls", "aasm-netns", "aasm-sign"} <= {path.name for path in dynamic}
    for path in dynamic:
        result = box.bare("bwrap", "--ro-bind", release, "/r", "--proc", "/proc", "/r" / path.relative_to(release))
        assert result.returncode != 127 and not re.search("bwrap|shared libr", result.stderr), result.stderr

    Api(box, lab)
    node.config.swap({"default.yaml": POLICY + "credentials: {brokered: [{env: API_TOKEN, hosts: [svc.test]}]}"})
    node.follow_policies()
    runc.start('case $API_TOKEN in aasm-*) echo ready; esac; exec sleep 60')
    (monitor,) = runc.processes("aasm-monitor")
    children = Path(f"/proc/{monitor}/task/{monitor}/children").read_text().split()
    assert "aa-proxy\n" in [Path(f"/proc/{pid}/comm").read_text() for pid in children]


def test_a_damaged_release_is_repaired(node):
    release = node.install()
    (release / "lib/ld.so").write_text("")
    assert node.install() == release and (release / "lib/ld.so").stat().st_size


def test_policies_follow_the_config_map_and_spare_the_operators_own(box, node):
    own = box.write(node.policies / "own.yaml", "filesystem: {}")
    watcher = node.follow_policies()
    node.config.swap({"build.yaml": "network: {allowlist: []}"})
    wait_for(lambda: sorted(path.name for path in node.policies.iterdir()) == ["build.yaml", "own.yaml"])
    succeeded(box.bare(box.aasm, "policy", "validate", node.policies / "build.yaml"))
    node.config.swap({"own.yaml": "network: {allowlist: []}"})
    assert watcher.wait(20) == 1 and "own.yaml was not installed by" in watcher.stderr.read()
    assert own.read_text() == "filesystem: {}"
