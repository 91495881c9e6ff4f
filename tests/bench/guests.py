"""What a second kernel costs: its start, against the bare runtime with the same options, and a build."""

import json
import re
import tempfile
from pathlib import Path

import everyday
import live
import peers
from table import Row
from timing import Bench

GVISOR, MICROVM = ["--isolation=userspace-kernel"], ["--isolation=microvm", "--vm-emulate"]


def runtime_of(bench: Bench, flags: list[str], name: str) -> tuple[list[str], str]:
    """The runtime's command line in a live run, and its config.json if it has one."""
    with live.start(bench, *flags) as job:
        family = {pid: Path(f"/proc/{pid}/comm").read_text() for pid in live.family_of(job.pid)}
        relay, runtime = (next(pid for pid in family if family[pid].startswith(each)) for each in ("aasm-relay", name))
        config = Path(f"/proc/{relay}/root/dev/aasm-runtime/config.json")
        return Path(f"/proc/{runtime}/cmdline").read_text().split("\0")[:-1], (
            config.read_text() if config.exists() else ""
        )


def bare_runsc(bench: Bench) -> list[str]:
    argv, text = runtime_of(bench, GVISOR, "runsc")
    config, bundle = json.loads(text.replace("/dev/aasm-guest", "/")), tempfile.mkdtemp(dir=bench.base)
    config["process"]["args"] = ["/bin/true"]
    config["mounts"] = [mount for mount in config["mounts"] if Path(mount["destination"]).exists()]
    Path(bundle, "config.json").write_text(json.dumps(config))
    return [word.replace("/dev/aasm-runtime", bundle) for word in argv]


def bare_qemu(bench: Bench) -> list[str]:
    """It has the same devices but for the files and the link, and resets where it would start init."""
    argv, _ = runtime_of(bench, MICROVM, "qemu")
    (image,) = Path(bench.env["HOME"], ".aasm/vm").iterdir()
    line = re.sub(r"\0-\w+\0[^\0]*=(link|cached|shared)\b[^\0]*", "", "\0".join(argv))
    return f"{line.replace('/dev/aasm-runtime', str(image))} rdinit=/absent".split("\0")


def measure(bench: Bench) -> None:
    if not (peers.find("runsc") and peers.find("qemu-system-x86_64")):
        print("the guests are left out; make deps-backends installs them")
        return
    everyday.add_sources(bench)
    values = bench.medians({"runsc": bare_runsc(bench), "aasm-ns": bench.aasm(["/bin/true"], *GVISOR)}, 12)
    bench.table.add(Row("`gvisor`: start to exit", "ms", "runsc", values, 1.3))
    build = bench.medians({"bare": everyday.BUILD, "aasm-ns": bench.aasm(everyday.BUILD, *GVISOR)}, 1)
    bench.table.add(Row("`gvisor`: the build", "ms", "bare", build))
    values = bench.medians({"QEMU": bare_qemu(bench), "aasm-ns": bench.aasm(["/bin/true"], *MICROVM)}, 25)
    bench.table.add(Row("`microvm`: start to exit", "ms", "QEMU", values, 1.2))
    bench.table.add(
        Row(
            "`microvm`: the build",
            "ms",
            "bare",
            build | {"aasm-ns": bench.time_once(bench.aasm(everyday.BUILD, *MICROVM))},
        )
    )
