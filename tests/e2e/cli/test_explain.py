"""aasm explain, and the lines after a run that failed."""

import json
import shlex
import socket

import pytest

from harness import NATIVE, Listener, on_backends, succeeded
from records import logged


def explain(box, *arguments):
    return succeeded(box.bare(box.aasm, "explain", *arguments))


def grouped(box, name):
    return json.loads(explain(box, "--json"))[name]


@pytest.mark.parametrize(
    "script, flag",
    [
        ('cat "OUT/it\'s data"', "--read"),
        ("cat link", "--read"),
        ("ls OUT", "--read"),
        ("OUT/tool", "--read"),
        ('echo x >"OUT/it\'s data"', "--write"),
        ("mkdir OUT/new", "--write"),
        ("rm OUT/tool", "--write"),
        ("/usr/bin/python3 -Sc \"import socket; socket.socket(1).connect('OUT/socket')\"", "--unix-socket"),
    ],
)
@pytest.mark.parametrize("by", ["flag", "policy"])
def test_what_it_offers_makes_the_job_pass(box, script, flag, by):
    box.write(box.outside / "tool", "#!/bin/sh\n", 0o755)
    (box.project / "link").symlink_to(box.write(box.outside / "it's data", ""))
    listener = Listener(socket.AF_UNIX, str(box.outside / "socket"))
    script = script.replace("OUT", str(box.outside))
    given = ["--read", box.outside] if flag == "--write" else []
    failed = box.sh(script, flags=given)
    (offer,) = {event["flag"] for event in grouped(box, "not_granted") if str(box.outside) in event["target"]}
    assert failed.returncode and offer.startswith(flag) and f"to allow it: {offer}\n" in failed.stderr
    assert offer in explain(box)
    cure = shlex.split(offer) if by == "flag" else ["--policy", box.policy(grouped(box, "policy_lines"))]
    assert box.sh(script, flags=[*given, *cure]).returncode == 0
    listener.socket.close()


def test_it_tells_hidden_from_absent(box):
    there = box.write(box.outside / "there", "")
    result = box.run("cat", there, box.outside / "not-there", "not-here")
    assert [event["target"] for event in grouped(box, "not_granted") if "there" in event["target"]] == [str(there)]
    assert str(box.outside / "not-there") in [event["target"] for event in grouped(box, "absent")]
    assert result.stderr.count("aasm:") == 1 and "do not exist on the host either" in explain(box)
    assert "aasm:" not in box.run("cat", "not-here").stderr and "No denial was observed" in explain(box)
    assert "A missing event does not prove" in explain(box)


def test_a_job_that_passes_is_told_nothing_but_can_ask(box):
    result = box.sh(f"cat {box.key} 2>/dev/null; true")
    assert result.stderr == "" and str(box.key) in explain(box)


def test_a_credential_store_gets_a_warning_and_no_grant(box):
    for flags in ([], ["--read", box.home]):
        result = box.sh(f"cat {box.key}; echo >{box.key}", flags=flags)
        assert "credential store" in result.stderr and "Warning" in explain(box)
        assert not any(".ssh" in line and "--" in line for line in (result.stderr + explain(box)).splitlines())
        assert ".ssh" not in grouped(box, "policy_lines")


def test_a_rule_is_named_and_no_flag_is_offered(box):
    box.write(".env", ""), box.write("file", "")
    policy = box.policy(
        "filesystem:\n  read: {deny: ['${WORKDIR}/.env']}\n  write: {deny: ['${WORKDIR}/locked']}\n"
        "capabilities: {deny: [file_delete]}"
    )
    box.sh("cat .env; touch locked; rm file", flags=["--policy", policy])
    found = {event["cause"]: event for event in grouped(box, "by_rule")}
    for cause, line in (("denied_by_rule", 2), ("protected", 3), ("deletion_denied", 4)):
        assert found[cause]["rule"].startswith(f"{policy}:{line}") and "flag" not in found[cause]


@on_backends(NATIVE)
def test_the_flag_that_is_offered_for_a_protected_path_lifts_it(box):
    assert box.sh("echo x >.envrc").returncode != 0 and not (box.project / ".envrc").exists()
    (event,) = logged(box, type="denial", source="guard")
    assert (event["cause"], event["key"]) == ("protected", "filesystem.write.unprotect")
    assert event["flag"] in explain(box) and (grouped(box, "protected"), grouped(box, "by_rule")) == ([event], [])
    box.ok("echo x >.envrc", flags=shlex.split(event["flag"]))
    assert (box.project / ".envrc").read_text() == "x\n"


def test_a_held_write_is_an_event_and_no_denial(box):
    box.ok("echo x >.envrc", flags=["--fail-on-denial"])
    assert [event["target"] for event in logged(box, type="held")] == [str(box.project / ".envrc")]
    assert not logged(box, type="denial")
    for form in ([], ["--markdown"]):
        assert ".envrc" in explain(box, *form) and "held for review" in explain(box, *form).lower()


def test_no_flag_is_offered_that_a_broader_tier_would_refuse(box):
    data = box.write(box.outside / "data", "")
    broad = box.policy("filesystem: {read: {allow: ['${WORKDIR}']}}", "broad.yaml")
    result = box.run("cat", data, flags=["--policy", broad, "--policy", box.policy("{}")])
    assert "no flag gets past" in result.stderr and "broad.yaml" in result.stderr and "--read" not in result.stderr


def test_the_network_is_explained_with_or_without_a_proxy(box, lab):
    local = lab.serve(address="127.0.0.1")
    script = f"exchange('svc.test', 80), exchange('localhost', {local.port}), exchange('localhost', 1), exit(1)"
    for flags in ([], ["--allow-host=other.test"]):
        summary = box.python(script, flags=flags).stderr
        offers = {event["flag"] for event in grouped(box, "not_granted") if event["domain"] != "filesystem_read"}
        assert offers == {"--allow-host svc.test", f"--host-port {local.port}"} and all(o in summary for o in offers)


def test_system_calls_ceilings_and_a_program_that_never_started(box):
    box.sh("unshare -U true; sleep 60", flags=["--max-wall-clock-seconds=1"])
    text = explain(box)
    assert "ran out of time" in text and "max_wall_clock_seconds was reached" in text and "refused unshare" in text
    tool = box.write(box.outside / "tool", "#!/bin/sh\n", 0o755)
    assert box.run(tool).returncode == 127 and f"--read {tool}" in explain(box)


def test_a_run_is_chosen_by_the_start_of_its_id(box):
    assert "no receipt yet" in box.bare(box.aasm, "explain").stderr
    first = box.reported("cat", box.key)[1]["session_id"]
    box.run("true")
    assert "true exited 0" in explain(box) and str(box.key) in explain(box, first[:8])
    result = box.bare(box.aasm, "explain", "zzz")
    assert result.returncode == 1 and "aasm receipt list" in result.stderr
