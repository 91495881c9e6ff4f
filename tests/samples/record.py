"""record.py BUILD: has a released build write tests/samples/VERSION/. Run it as root, once for each release."""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

SAMPLES = Path(__file__).resolve().parent
sys.path.insert(0, str(SAMPLES.parent / "support"))

from harness import GID, UID, Box, succeeded  # noqa: E402
from sample_home import SampleHome  # noqa: E402


def record(box, out):
    home = SampleHome(box)
    # The receipt holds the kernel's release, so its local suffix is dropped. A sandbox can mount /proc only while
    # one with nothing covered is in sight.
    release = box.write(box.base / "release", Path("/proc/sys/kernel/osrelease").read_text().split("-")[0])
    home.mounts += f"mount -t proc proc {box.outside}\nmount --bind {release} /proc/sys/kernel/osrelease\n"
    box.write(home.path / ".aasm/profiles/notes.yaml", (SAMPLES / "inputs/notes.yaml").read_text())
    succeeded(home.aasm("policy", "init", "../.aasm/policy.yaml"))
    out.mkdir()
    for form in ("kv", "json"):
        (out / f"report.{form}").write_text(home.run_job(form))
    succeeded(home.aasm("receipt", "prune", "--keep", 1))
    shutil.copytree(home.path / ".aasm", out / "state")
    for policy in (*SAMPLES.glob("policy-*.yaml"), out / "state/policy.yaml"):
        (out / f"{policy.stem}.rules").write_text(home.rules_of(policy))


def record_agents(box, out):
    """A script leaves each agent's files as the real program lays them out, in two projects."""
    home = SampleHome(box)
    for name in ("claude", "codex"):
        box.write(home.path / f"bin/{name}", (SAMPLES / "inputs" / name).read_text(), 0o755)
        for directory, session in (("project", "first"), ("other", "second")):
            succeeded(home.aasm("run", name, session, directory=directory))
        shutil.copytree(home.path / ".aasm/tools" / name, out / "agents" / name)


def main():
    with tempfile.TemporaryDirectory() as directory:
        base = Path(directory)
        base.chmod(0o755)
        shutil.chown(base, UID, GID)
        for part in ("bin", "libexec"):
            shutil.copytree(Path(sys.argv[1]) / part, base / "prefix" / part)
        box = Box(base, base / "prefix")
        out = SAMPLES / subprocess.check_output([box.aasm, "--version"], text=True).split()[1]
        if not (out / "state").exists():
            record(box, out)
        shutil.rmtree(box.base / "homes/user/.aasm", ignore_errors=True)
        record_agents(box, out)


if __name__ == "__main__":
    main()
