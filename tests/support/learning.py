"""Runs jobs with --learn, and with the policies that come of them."""

import json

import yaml

from harness import succeeded
from records import latest


def learn(box, *run_ids):
    """What `aasm policy learn --json` prints, once its YAML is known to say the same, and to be valid."""
    result = json.loads(succeeded(box.bare(box.aasm, "policy", "learn", "--json", *run_ids)))
    assert {"include": [], **yaml.safe_load(result["yaml"])} == result["policy"]
    succeeded(box.bare(box.aasm, "policy", "validate", box.policy(result["yaml"], "learned.yaml")))
    return result


def learn_from(box, script, *flags, **options):
    box.ok(script, flags=["--learn", *flags], **options)
    return learn(box)


def run_again(box, script, **options):
    """Under the last policy that was learned, and nothing else."""
    return box.ok(script, flags=["--policy", box.base / "learned.yaml", "--fail-on-denial"], profile=False, **options)


def last_run(box):
    return json.loads(latest(box).read_text())["body"]["run_id"]


def granted(result, right):
    return result["policy"].get("filesystem", {}).get(right, {}).get("allow", [])
