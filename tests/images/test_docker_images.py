"""Real services under Docker, which runs only in a guest."""

import json
import os
import socket
import subprocess
import time
from pathlib import Path

import pytest

from harness import succeeded
from services import ARCHIVE, CACHE, PATH, SERVICES, additions, example_policy, show

pytestmark = pytest.mark.skipif("AASM_GUEST" not in os.environ, reason="runs in a guest, under make test-images")
TOP, IMAGE, PORT = Path("/run/images"), "services", 18080
TOOLS = [f"{CACHE}/aasm-guest/{name}/usr/{part}" for name in ("docker.io", "containerd") for part in ("bin", "sbin")]
ENV = {"PATH": ":".join([*TOOLS, "/usr/sbin:/usr/bin"]), "HOME": "/tmp", "DOCKER_HOST": f"unix://{TOP}/docker.sock"}


class Docker:
    pause = 5

    def call(self, *words, **options):
        return subprocess.run(["docker", *words], env=ENV, capture_output=True, text=True, timeout=600, **options)

    def inspect(self, name, field):
        return succeeded(self.call("container", "inspect", "-f", "{{%s}}" % field, name)).strip()

    def address(self, name):
        return self.inspect(name, ".NetworkSettings.IPAddress")

    def is_healthy(self, name):
        return self.inspect(name, ".State.Health.Status") == "healthy"

    def dial_published(self):
        return socket.create_connection(("127.0.0.1", PORT), timeout=60)


def write_settings(prefix):
    """This Docker has no --annotation, so each policy is a runtime."""
    runtimes = {}
    for name in SERVICES:
        (TOP / name).mkdir(parents=True)
        (TOP / name / "default.yaml").write_text(example_policy(name))
        arguments = [f"--aasm-policy-dir={TOP / name}", f"--aasm-state-dir={TOP}/state"]
        runtimes[f"aasm-{name}"] = {"path": f"{prefix}/bin/aasm-oci", "runtimeArgs": arguments}
    settings = {"iptables": False, "data-root": f"{TOP}/data", "hosts": [ENV["DOCKER_HOST"]], "runtimes": runtimes}
    (TOP / "daemon.json").write_text(json.dumps({**settings, "containerd": f"{TOP}/containerd.sock"}))
    (TOP / "containerd.toml").write_text('version = 2\ndisabled_plugins = ["io.containerd.grpc.v1.cri"]\n')


def start_daemon(socket_name, *command):
    log = TOP / f"{command[0]}.log"
    with open(log, "w") as output:
        daemon = subprocess.Popen(command, env=ENV, stdout=output, stderr=output)
    while not (TOP / socket_name).exists():
        assert daemon.poll() is None, log.read_text()
        time.sleep(1)
    return daemon


@pytest.fixture(scope="module")
def docker(prefix):
    write_settings(prefix)
    subprocess.run(["modprobe", "-a", "bridge", "veth"], check=True)
    options = [f"--config={TOP}/containerd.toml", f"--root={TOP}/containerd", f"--address={TOP}/containerd.sock"]
    daemons = [start_daemon("containerd.sock", "containerd", *options)]
    daemons.append(start_daemon("docker.sock", "dockerd", "--config-file", f"{TOP}/daemon.json"))
    made = Docker()
    with open(ARCHIVE, "rb") as archive:
        imported = made.call("import", "-c", f"ENV {PATH}", "-", "debian", stdin=archive)
    assert not imported.returncode, imported.stderr + (TOP / "dockerd.log").read_text()
    (TOP / "additions.tar").write_bytes(additions())
    succeeded(made.call("create", "--name=layer", "debian", "true"))
    with open(TOP / "additions.tar", "rb") as archive:
        succeeded(made.call("cp", "-", "layer:/", stdin=archive))
    succeeded(made.call("commit", "layer", IMAGE))
    succeeded(made.call("run", "-d", "--name=other", IMAGE, *SERVICES["nginx"].command))
    yield made
    for daemon in daemons:
        daemon.kill()


@pytest.mark.parametrize("name", SERVICES)
def test_service(docker, name):
    service = SERVICES[name]
    flags = [f"--name={name}", f"--runtime=aasm-{name}", "-p", f"127.0.0.1:{PORT}:{service.port}", *service.flags]
    flags += ["--health-cmd", service.health, "--health-interval=15s", "--health-start-period=600s"]
    try:
        succeeded(docker.call("run", "-d", *flags, IMAGE, *service.command))
        show(docker, name, 600)
    finally:
        docker.call("rm", "-f", name)
