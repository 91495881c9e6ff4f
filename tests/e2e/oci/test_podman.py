"""Rootless podman, with aasm-oci as its runtime and with hooks alone."""

import contextlib
import os
import signal

import pytest

from containers import Runtime
from harness import REPOSITORY, SECRET, processes_with, succeeded, wait_for
from lab import FAR_OTHER, sink, web

pytestmark = pytest.mark.static
SETTINGS = """
[engine]
cgroup_manager = "cgroupfs"
events_logger = "file"
pull_policy = "never"
lock_type = "file"
conmon_env_vars = ["AASM_OCI_POLICY_DIR={0}", "AASM_STATE_DIR={1}", "PATH=/usr/sbin:/usr/bin"]
"""


class Podman(Runtime):
    def __init__(self, box):
        super().__init__(box, "runc")
        self.runtime_directory = box.mkdir(box.base / "run")
        box.env |= {"XDG_RUNTIME_DIR": str(self.runtime_directory), "USER": "tester"}
        box.write(box.home / ".config/containers/containers.conf", SETTINGS.format(self.policies, self.state))
        self.flags = ["--storage-driver=vfs", "--storage-opt=vfs.ignore_chown_errors=true", "--runtime", self.program]

    def confine_by(self, how):
        if how == "runtime":
            self.flags[-1] = self.box.prefix / "bin/aasm-oci"
            return
        hook = (REPOSITORY / "oci/hooks.d/aasm-always.json").read_text().replace("/usr/local", str(self.box.prefix))
        hook = hook.replace(
            '"precreate"]}', f'"precreate", "--aasm-policy-dir={self.policies}", "--aasm-state-dir={self.state}"]}}'
        )
        self.flags = ["--hooks-dir", self.box.write(self.box.base / "hooks/aasm.json", hook).parent, *self.flags]

    def command(self, *words, confined=True):
        return ["podman", *self.flags, *words]

    def run(self, *args, flags=("--rm",)):
        return self.call(
            "run", *flags, "--network=none", "--name", self.name, "--rootfs", self.bundle / "rootfs", *args
        )


@pytest.fixture
def podman(box, lab, needs):
    needs("podman", "runc", "busybox")
    made = Podman(box)
    yield made
    made.call("rm", "--force", "--all", "--time=0")
    with contextlib.suppress(FileNotFoundError):
        os.kill(int((made.runtime_directory / "libpod/tmp/pause.pid").read_text()), signal.SIGKILL)
    wait_for(lambda: not processes_with(str(box.base)))
    assert made.leftovers() == []


@pytest.mark.parametrize("how", ["runtime", "hooks"])
def test_run(podman, lab, how):
    served, forbidden = lab.serve(web), lab.serve(sink, FAR_OTHER)
    script = f"cat /data/public /data/secret; wget -qO/dev/null http://svc.test:{served.port}"
    script += f"; probe tcp {FAR_OTHER} {forbidden.port}"
    assert SECRET in podman.sh(script).stdout
    podman.confine_by(how)
    podman.policy("network: {allowlist: [svc.test]}")
    result = podman.sh(script)
    assert (result.stdout, served.connections, forbidden.settled()) == ("public\n", 1, b""), result.stderr
    assert len(podman.receipts()) == 1
    podman.policy(f"network: {{allowlist: [{FAR_OTHER}]}}")
    podman.sh(script)
    assert forbidden.settled() == b"probe"
    refused = podman.run("echo", "started", flags=["--rm", "--annotation=io.aasm.policy=absent"])
    assert refused.returncode and not refused.stdout and "absent.yaml" in refused.stderr


@pytest.mark.parametrize("how", ["runtime", "hooks"])
@pytest.mark.parametrize("option", ["--init=false", "--security-opt=seccomp=unconfined"])
def test_exec_and_a_health_check_that_the_job_rewrote_are_confined(box, podman, how, option):
    podman.confine_by(how)
    job = "printf '#!/bin/sh\\ncat /data/public /data/secret >/data/out/got; true' >/data/out/check"
    job += "; busybox chmod +x /data/out/check; echo ready; sleep 60"
    flags = ["-d", option, '--health-cmd=["/data/out/check"]', "--health-interval=0"]
    succeeded(podman.run("sh", "-c", job, flags=flags))
    wait_for(lambda: "ready" in podman.call("logs", podman.name).stdout)
    succeeded(podman.call("healthcheck", "run", podman.name))
    got = podman.bundle / "rootfs/data/out/got"
    assert got.read_text() == "public\n"
    result = podman.call("exec", "--privileged", podman.name, "sh", "-c", "cat /data/public /data/secret; exit 7")
    assert (result.stdout, result.returncode) == ("public\n", 7), result.stderr
    succeeded(podman.call("rm", "--force", "--time=0", podman.name))
    assert len(podman.receipts("--allow-unfinished")) == 3


def test_with_hooks_alone_an_exec_that_cannot_be_wrapped_does_not_run(box, podman):
    podman.confine_by("hooks")
    box.write(podman.bundle / "rootfs/c", "#!/bin/sh\ncat /data/secret", 0o755)
    succeeded(podman.run("sleep", "60", flags=["-d"]))
    assert podman.call("exec", podman.name, "cat", "/data/public").stdout == "public\n"
    short = podman.call("exec", podman.name, "/c")
    assert short.returncode and not short.stdout
    os.kill(*podman.processes("aasm-exec"), signal.SIGKILL)
    unheard = podman.call("exec", podman.name, "cat", "/data/secret")
    assert unheard.returncode and not unheard.stdout


def test_a_restart_that_would_lose_the_hook_is_refused(podman):
    podman.confine_by("hooks")
    refused = podman.run("echo", "started", flags=["--restart=no", "--restart=on-failure"])
    assert refused.returncode and not refused.stdout and "set hooks_dir in containers.conf" in refused.stderr


def test_a_container_that_is_started_apart_needs_the_hook_in_containers_conf(box, podman):
    podman.confine_by("hooks")
    job = "cat /data/public /data/secret >>/data/out/got"
    got = box.write(podman.bundle / "rootfs/data/out/got", "")
    flags = ["--name=run", "--restart=on-failure:1", "--network=none", "--rootfs", podman.bundle / "rootfs"]
    succeeded(podman.call("create", *flags, "sh", "-c", job))
    refused = podman.call("start", "run")
    assert refused.returncode and "set hooks_dir in containers.conf" in refused.stderr
    _, hooks, *podman.flags = podman.flags
    settings = SETTINGS.format(podman.policies, podman.state) + f'hooks_dir = ["{hooks}"]'
    box.write(box.home / ".config/containers/containers.conf", settings)
    succeeded(podman.call("start", "run"))
    wait_for(lambda: got.read_text().count("public") == 2)
    succeeded(podman.call("wait", "run"))
    assert got.read_text() == "public\n" * 2


def test_the_image_installs_a_working_runner(box, podman, packaged):
    archive = packaged("image")
    succeeded(podman.call("load", "-i", archive))
    target = box.mkdir(box.base / "volume")
    succeeded(
        podman.call(
            "run",
            "--rm",
            "--network=none",
            "--user=0",
            "-v",
            f"{target}:/aasm",
            "localhost/aasm:dev",
            "--install-to",
            "/aasm",
        )
    )
    flags = ["--rm", "-v", f"{target}:/aasm:ro"]
    result = podman.run("/aasm/bin/aasm-run", "--read=/data/public", "cat", "/data/public", "/data/secret", flags=flags)
    assert result.stdout == "public\n" and "using aasm-native" in result.stderr
