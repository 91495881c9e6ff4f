"""aasm receipt summary, on a volume that several pods have written."""

import json
import os
import shutil

from harness import succeeded, wait_for


def in_pod(box, name):
    return {"env": {"AASM_STATE_DIR": str(box.mkdir(box.base / "volume" / name) / "state")}}


def files_of(box, name, suffix="receipt.json"):
    return sorted((box.base / "volume" / name).glob(f"state/execution-receipts/*{suffix}"))


def summary(box, *flags):
    result = box.bare(box.aasm, "receipt", "summary", box.base / "volume", "--json", *flags)
    found = json.loads(result.stdout)
    assert result.returncode == (0 if found["passed"] else 1), result.stderr
    return found


def test_it_counts_outcomes_and_denials(box):
    common, rare = (box.write(box.outside / name, "") for name in ("common", "rare\x1b[2J"))
    box.sh(f"cat {common} '{rare}'", **in_pod(box, "a"))
    box.sh(f"cat {common}; cat {common}; true", **in_pod(box, "b"))
    box.sh("kill -9 $$", **in_pod(box, "c"))
    found = summary(box)
    assert (found["receipts"], found["passed"], found["postures"]["ready"]) == (3, True, 3)
    assert {name: n for name, n in found["outcomes"].items() if n} == {"succeeded": 1, "failed": 1, "killed": 1}
    ours = [(each["runs"], each["count"]) for each in found["denials"] if str(box.outside) in each["target"]]
    assert ours[0][0] == 2 and ours[1:] == [(1, 1)] and len(summary(box, "--limit=1")["denials"]) == 1
    text = box.host(f"{box.aasm} receipt summary {box.base}/volume")
    assert "1 succeeded, 1 failed, 1 killed" in text and "rare" in text and "\x1b" not in text
    assert succeeded(box.bare(box.aasm, "receipt", "summary", "--jq=.receipts", **in_pod(box, "a"))) == "1\n"


def test_damaged_and_unfinished_receipts_fail_it(box):
    run = box.start(*box.command("sh", "-c", "echo; exec sleep 60"), **in_pod(box, "cut"))
    run.stdout.readline()
    assert summary(box)["outcomes"]["running"] == 1
    run.kill()
    wait_for(lambda: summary(box)["outcomes"]["unobserved"] == 1)
    assert not summary(box)["passed"] and summary(box, "--allow-unfinished")["passed"]
    for name in ("edited", "torn", "log", "no-log"):
        box.sh("exit 3", **in_pod(box, name))
    (edited,), (torn,), (log,) = files_of(box, "edited"), files_of(box, "torn"), files_of(box, "log", ".jsonl")
    receipt = json.loads(edited.read_text())
    receipt["body"]["execution"]["exit_code"] = 0
    edited.write_text(json.dumps(receipt))
    os.truncate(torn, 100)
    os.truncate(log, 100)
    files_of(box, "no-log", ".jsonl")[0].unlink()
    os.mkfifo(box.base / "volume/pipe.execution-receipt.json")
    (box.base / "volume/loop").symlink_to(".")
    box.mkdir(box.base / "volume/closed").chmod(0)
    found = summary(box, "--allow-unfinished")
    counts = [found[key] for key in ("receipts", "damaged", "unfinished", "unreadable", "without_event_log")]
    assert counts == [6, 4, 1, 1, 1] and not found["passed"] and found["outcomes"]["succeeded"] == 0
    assert {str(edited), str(torn)} < {each["path"] for each in found["problems"]}


def test_no_receipts_is_a_failure(box):
    assert "No such file" in box.bare(box.aasm, "receipt", "summary", "absent").stderr
    box.mkdir(box.base / "volume")
    assert not summary(box)["passed"]


def test_with_a_key_each_has_to_be_signed(box):
    key, public = box.outside / "key.pem", box.outside / "public.pem"
    box.host(f"umask 077; openssl genpkey -algorithm ed25519 -out {key}; openssl pkey -in {key} -pubout -out {public}")
    box.ok("true", flags=["--sign-key", key], **in_pod(box, "signed"))
    assert summary(box, "--key", public)["passed"]
    box.ok("true", **in_pod(box, "unsigned"))
    assert summary(box, "--key", public)["damaged"] == 1


def test_a_job_can_neither_change_a_receipt_nor_add_one(box):
    """The flags are the pod's, under a policy that grants the whole volume."""
    pod, own = in_pod(box, "a"), box.base / "volume/a"
    box.ok("true", **pod)
    (first,) = files_of(box, "a")
    before, copy = first.read_text(), shutil.copy(first, box.project)
    os.chmod(copy, 0o644)
    script = f"""echo >>{first}; rm {first}; mv {own}/state {own}/moved; cp {copy} {own}; cp {copy} {first.parent}/1-x
        mkdir {own}/execution-receipts; touch {own}/../control"""
    box.ok(f"set +e; {script}", flags=["--isolation-backend=aasm-native", "--write", own.parent, "--deny", own], **pod)
    assert first.read_text() == before and os.listdir(own) == ["state"] and (own.parent / "control").exists()
    shutil.copy(copy, box.mkdir(own / "state/cache/writable"))
    assert (summary(box)["receipts"], len(os.listdir(first.parent))) == (2, 4)


def test_the_commonest_denial_outlasts_a_flood_of_rare_ones(box):
    for name in "abc":
        for index in range(1500):
            box.write(box.outside / f"{name}{index}", "")
        script = f"cat {box.outside}/a0; for n in $(seq 1499); do true <{box.outside}/{name}$n; done"
        box.sh(script, **in_pod(box, name))
    found = summary(box, "--limit=99999")
    assert not found["denial_counts_exact"] and len(found["denials"]) <= 4096
    assert [each["runs"] for each in found["denials"] if each["target"] == f"{box.outside}/a0"] == [3]


def test_a_run_that_ends_meanwhile_is_counted_once(box):
    """A listing can give both the name that a receipt had, and the one that it gets when its run ends."""
    box.ok("true", **in_pod(box, "a"))
    for path in files_of(box, "a", ""):
        os.link(path, path.with_name("1000-" + path.name.split("-", 1)[1]))
    assert len(files_of(box, "a")) == 2 and summary(box)["receipts"] == 1
