"""Times a job bare, under aasm, and under the kernel's controls with no aasm, all in the same rounds."""

import random
import statistics
from pathlib import Path

from timing import report, sample

RESAMPLES = 2000


def interval(times: list[float], bare: list[float]) -> tuple[float, float]:
    """95 percent, of the ratio of the medians, by resampling whole rounds."""
    rounds, picker = list(zip(times, bare)), random.Random(1)
    ratios = []
    for _ in range(RESAMPLES):
        picked, picked_bare = zip(*picker.choices(rounds, k=len(rounds)))
        ratios.append(statistics.median(picked) / statistics.median(picked_bare))
    cuts = statistics.quantiles(ratios, n=40)
    return cuts[0], cuts[-1]


def measure(
    title: str, base: Path, aasm: list[str], job: list[str], rounds: int, target: float, env: dict[str, str]
) -> None:
    landlock, seccomp = ([str(base / "bench/layer"), control] for control in ("landlock", "seccomp"))
    layers = {"Landlock alone": landlock, "Landlock and seccomp": [*seccomp, *landlock], "all of aasm": [*aasm, "--"]}
    bare, *others = sample([job, *([*prefix, *job] for prefix in layers.values())], rounds, env)
    report(title, others[-1], bare, "bare", target)
    for name, times in zip(layers, others):
        low, high = interval(times, bare)
        ratio = statistics.median(times) / statistics.median(bare)
        print(f"  {name:<67} {ratio:5.3f}x  95% within {low:.3f}-{high:.3f}", flush=True)
