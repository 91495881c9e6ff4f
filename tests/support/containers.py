"""A bundle of busybox, and ways to run it through aasm-oci."""

import contextlib
import json
import os
import shutil
from pathlib import Path

from harness import GID, SECRET, UID, processes_with, succeeded

POLICY = """
filesystem: {read: {allow: [/bin, /proc, /data/public]}, write: {allow: [/data/out]}}
environment: {allow: [GREETING]}
"""
APPLETS = "sh cat echo env ls sleep true nc wget ip tty id touch nslookup".split()
IN_GUEST = "AASM_GUEST" in os.environ


def make_root(box):
    root = box.mkdir(box.base / "bundle/rootfs")
    box.write(root / "bin/busybox", open(shutil.which("busybox"), "rb").read(), 0o755)
    for program in ("probe", "hog"):
        box.write(root / "bin" / program, (box.prefix / "helpers" / program).read_bytes(), 0o755)
    for name in APPLETS:
        (root / "bin" / name).symlink_to("busybox")
    box.write(root / "data/secret", SECRET)
    box.write(root / "data/public", "public\n")
    for name in ("data/out", "proc", "dev", "sys", "etc"):
        box.mkdir(root / name)
    return root


def make_config(rootless):
    namespaces = ["pid", "ipc", "uts", "mount", "network", *["user"] * rootless]
    config = {
        "ociVersion": "1.0.2",
        "process": {"user": {"uid": 0, "gid": 0}, "env": ["PATH=/bin", "GREETING=hello", "OTHER=1"], "cwd": "/"},
        "root": {"path": "rootfs", "readonly": True},
        "mounts": [
            {"destination": "/proc", "type": "proc", "source": "proc"},
            {"destination": "/dev", "type": "tmpfs", "source": "tmpfs", "options": ["mode=755"]},
            {
                "destination": "/dev/pts",
                "type": "devpts",
                "source": "devpts",
                "options": ["newinstance", "ptmxmode=0666"],
            },
            {"destination": "/data/out", "type": "tmpfs", "source": "tmpfs"},
        ],
        "linux": {"namespaces": [{"type": name} for name in namespaces]},
    }
    if rootless:
        for key, outside in (("uidMappings", UID), ("gidMappings", GID)):
            config["linux"][key] = [{"containerID": 0, "hostID": outside, "size": 1}]
    return config


class Runtime:
    def __init__(self, box, program, root=False):
        self.box, self.program, self.root, self.name = (
            box,
            shutil.which(program, path="/usr/sbin:/usr/bin"),
            root,
            box.base.name,
        )
        self.bundle, self.config = make_root(box).parent, make_config(not root)
        self.policies = box.mkdir(box.base / "policies")
        self.state = box.base / "state"
        self.flags = ["--root", box.mkdir(box.base / "containers")]
        box.env |= {
            "AASM_OCI_POLICY_DIR": str(self.policies),
            "AASM_OCI_RUNTIME": self.program,
            "AASM_STATE_DIR": str(self.state),
        }
        if root:
            box.enter = box.enter[: box.enter.index("setpriv")] if box.enter else ["env"]
        self.policy("")

    def policy(self, more, name="default"):
        return self.box.write(self.policies / f"{name}.yaml", POLICY + more)

    def save(self, *args):
        self.config["process"]["args"] = list(map(str, args))
        return self.box.write(self.bundle / "config.json", json.dumps(self.config))

    def command(self, *words, confined=True):
        return [self.box.prefix / "bin/aasm-oci" if confined else self.program, *self.flags, *words]

    def call(self, *words, confined=True, **options):
        return self.box.bare(*self.command(*words, confined=confined), **options)

    def run(self, *args, **options):
        self.save(*args)
        return self.call("run", "--bundle", self.bundle, self.name, **options)

    def sh(self, script, **options):
        return self.run("sh", "-c", script, **options)

    def start(self, script="echo ready; exec sleep 60"):
        self.save("sh", "-c", script)
        process = self.box.start(*self.command("run", "-b", self.bundle, self.name))
        assert process.stdout.readline() == "ready\n", process.stderr.read()
        return process

    def ask(self, *words):
        """Runs aasm in the bundle, which is a container's project."""
        return self.box.bare("env", "-C", self.bundle, self.box.aasm, *words)

    def receipts(self, *options):
        """The bodies, oldest first. Each has to verify with these options."""
        paths = sorted(self.state.glob("execution-receipts/*.json"), key=lambda path: path.stat().st_mtime_ns)
        for path in paths:
            succeeded(self.box.bare(self.box.aasm, "receipt", "verify", *options, path))
        return [json.loads(path.read_text())["body"] for path in paths]

    def processes(self, name=None):
        """Ours on the host. A monitor has the command line of the hook that it was forked from."""
        found = []
        for pid in {*processes_with(str(self.state)), *processes_with(str(self.flags[1]))}:
            with contextlib.suppress(OSError):
                if name in (None, Path(f"/proc/{pid}/comm").read_text().strip()):
                    found.append(pid)
        return found

    def leftovers(self):
        return [
            path.name
            for pattern in ("monitors/[0-9]*", "*.lock", "exec-*", "signal-*")
            for path in self.state.glob(pattern)
        ]


def share_the_hosts_network(oci):
    oci.config["linux"]["namespaces"].remove({"type": "network"})
