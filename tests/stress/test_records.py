"""Kills at random moments: every program that started has a record, and no gate passes on an earlier run's."""

import collections
import contextlib
import json
import os
import random
import signal
import time

import pytest

from containers import Runtime
from harness import NATIVE, NS, parse_report, succeeded, wait_for
from records import verify
from test_stress import SCALE, family_of


def kill_one(pids):
    with contextlib.suppress(ProcessLookupError, IndexError):
        os.kill(pids[0], signal.SIGKILL)
        return True
    return False


@pytest.mark.parametrize("backend", [NS, NATIVE], indirect=True)
def test_kills_of_the_supervisor_the_proxy_and_the_mediator(box, backend):
    generator, killed, outcomes = random.Random(20), collections.Counter(), collections.Counter()
    report, wanted = box.base / "report", int(500 * SCALE)
    for number in range(wanted * 10):
        victim = min(["aasm", "aa-proxy", "aasm-launch"], key=lambda name: killed[name])
        flags = ["--allow-host=a.test", "--report", report, "--agent-id", number]
        process = box.start(*box.command("sh", "-c", "echo started; unshare -U true; sleep 0.02", flags=flags))
        time.sleep(generator.choice([0.015, 0.05]) * generator.random())
        killed[victim] += kill_one([pid for pid, name in family_of(process.pid) if name == victim])
        started = process.communicate(timeout=30)[0] == "started\n"
        ours = f'--require=.body.asserted_identity.agent_id.value == "{number}"'
        status, verdict = verify(box, ours, "--allow-unfinished")
        stale = verdict.get("trustworthy") and not verdict["requirements"][0]["holds"]
        # Only a kill before aasm has read its command line leaves the earlier run as the latest.
        assert not stale or (victim == "aasm" and not started), (number, verdict)
        if started:
            assert status == 0 and succeeded(box.bare(box.aasm, "explain")), (number, verdict)
            assert verdict["progress"] == "finished" or (victim == "aasm" and verify(box)[0] == 1)
            assert not report.exists() or parse_report(report.read_text())["agent_id"] == str(number)
        outcomes[started, "earlier" if stale else verdict.get("progress", "no run")] += 1
        if killed.total() == wanted:
            break
    print(killed, outcomes)
    assert killed.total() == wanted and outcomes[True, "unobserved"]


def test_kills_of_containers_and_their_monitors(box, lab, needs):
    needs("runc", "busybox")
    oci, generator, outcomes = Runtime(box, "runc"), random.Random(20), collections.Counter()
    for number in range(int(200 * SCALE)):
        oci.name = f"{box.base.name}-{number}"
        process = oci.start("echo ready; sleep 0.05")
        time.sleep(generator.choice([0, 0.06]) * generator.random())
        if number % 2:
            kill_one(oci.processes("aasm-monitor"))
        kill_one([pid for pid, name in family_of(process.pid) if name == "aasm-oci"])
        process.communicate(timeout=30)
        wait_for(lambda: not oci.processes())
        shown = json.loads(succeeded(oci.ask("receipt", "inspect", "--json")))
        assert shown["body"]["asserted_identity"]["agent_id"]["value"] == oci.name
        progress = shown["verification"]["progress"]
        assert oci.ask("receipt", "verify").returncode == (progress != "finished")
        outcomes[progress] += 1
    print(outcomes)
    assert outcomes["unobserved"]
