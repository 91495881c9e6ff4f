"""Sorts perf's samples of a confined job by the part that they fall in. Only root may sample the kernel."""

import re
import subprocess
import tempfile
from collections import Counter

RUNS = 8
# Over a sample's text: its program's name, and then a line for each frame. The first that matches has it.
PARTS = {
    "aasm's processes": r"\Aaasm",
    "Landlock's walk": r" is_access_to_paths_allowed",
    "the rest of Landlock": r" (hook_(file|path|inode)_|current_check_|landlock_)",
    "seccomp": r" \w*(seccomp|syscall_trace_enter)",
    "the shim": r"\A.*\n.*libaasm-shim",
    "getcwd": r" \w*sys_getcwd",
}


def measure(title: str, aasm: list[str], job: list[str], env: dict[str, str], user: int) -> None:
    drop = ["setpriv", f"--reuid={user}", f"--regid={user}", "--clear-groups"]
    repeat = ["sh", "-ec", f'for run in $(seq {RUNS}); do "$@"; done', "sh"]

    def run(*command: str) -> subprocess.CompletedProcess[str]:
        return subprocess.run(command, env=env, capture_output=True, text=True, check=True)

    with tempfile.TemporaryDirectory() as directory:
        data = f"{directory}/perf.data"
        run("perf", "record", "-qNg", "-F", "4000", "-o", data, "--", *drop, *repeat, *aasm, *job)
        samples = run("perf", "script", "-i", data, "-F", "comm,ip,sym,dso").stdout.strip().split("\n\n")
    counts = Counter(next((part for part in PARTS if re.search(PARTS[part], text)), None) for text in samples)
    calls = run(*drop, "strace", "-fc", "--seccomp-bpf", "-U", "calls", "-e", "trace=openat", *job).stderr
    print(f"{title}: {calls.split()[-2]} calls to openat; percent of {len(samples)} samples:")
    print("  " + ", ".join(f"{part} {100 * counts[part] / len(samples):.1f}" for part in PARTS), flush=True)
