"""Receipts: what they hold, how they are stored, and what verifying them catches."""

import json
import os
import shutil
import subprocess
import time

import pytest

from harness import DOMAINS, NS, REFUSED, REPOSITORY, SECRET, succeeded
from records import digest, domain, latest, log_of, logged, receipt, sha256, store, verify


def token(value):
    return {"kind": "token", "value": value}


def rewrite(box, whole, reseal=True):
    if reseal:
        whole["seal"]["digest"] = digest(whole["body"])
    latest(box).write_text(json.dumps(whole))
    return latest(box)


def test_a_receipt_is_sealed_private_and_says_what_ran(box):
    argv = ["sh", "-c", "exit 3", 'é "\\\n\x01\x7f/']
    result, report = box.reported(*argv, flags=["--team-id", 'té"am', "--root-agent", "parent"])
    body = receipt(box)["body"]
    assert (result.returncode, body["execution"]["exit_code"], body["run_id"]) == (3, 3, report["session_id"])
    assert (
        str(latest(box))
        == report["receipt"]
        == str(store(box) / f"{body['recorded_at_unix_secs']}-{body['run_id']}.execution-receipt.json")
    )
    assert (body["spec"]["argv_digest"], body["spec"]["arg_count"]) == (digest(argv), 3)
    assert body["spec"]["working_dir_digest"] == sha256(bytes(box.project).hex().encode())
    assert [entry["domain"]["value"] for entry in body["domains"]] == DOMAINS
    facts = {fact["name"]: fact for fact in body["host"]}
    assert (facts["kernel_release"]["value"]["value"], facts["kernel_release"]["basis"]["kind"]) == (
        os.uname().release,
        "measured",
    )
    assert (facts["build_target_arch"]["basis"]["kind"], facts["host_arch"]["basis"]["kind"]) == (
        "asserted",
        "unmeasured",
    )
    assert [path.stat().st_mode & 0o777 for path in (store(box), *store(box).iterdir())] == [0o700, 0o600, 0o600]
    output = succeeded(box.bare(box.aasm, "receipt", "verify", latest(box)))
    assert output.startswith("seal: holds\ndefects: none\nevent log: matches\ntrustworthy: true")


def test_the_policys_digest_follows_the_policy(box):
    def digest_under(*flags):
        box.run("true", flags=flags)
        return receipt(box)["body"]["policy"]["canonical_digest"]

    assert digest_under() == digest_under() != digest_under("--read", box.outside)


def test_there_is_one_however_the_run_ends_and_none_if_it_never_began(box):
    box.refusal("--read", "/absent"), box.plan(), box.run("true", flags=["--isolation=none"])
    assert list(store(box).glob("*")) == []
    box.sh("kill -SEGV $$")
    execution = receipt(box)["body"]["execution"]
    assert (execution["exit_code"], execution["no_code_detail"]["value"]) == (None, "died of signal 11")
    box.run("sleep", "60", flags=["--max-wall-clock-seconds=1"])
    assert receipt(box)["body"]["execution"]["termination"]["ceiling_secs"] == 1
    assert logged(box, type="ceiling")[0]["target"] == "max_wall_clock_seconds" and logged(box, type="usage")
    process = box.start(*box.command("sh", "-c", "echo; exec sleep 60"))
    process.stdout.readline()
    process.terminate()
    process.communicate()
    assert len(list(store(box).iterdir())) == 6
    assert receipt(box)["body"]["execution"]["termination"] == {"kind": "operator_requested", "forwarded": True}


def test_decisions_and_the_check_from_outside_are_recorded(box):
    box.attempt("syscall", "keyctl")
    whole = receipt(box)
    entry = domain(whole, "syscall")
    assert (entry["claim"], entry["prevention_supported"]) == (token("denied_before_execution"), True)
    verified = [entry["domain"]["value"] for entry in whole["body"]["domains"] if entry["independently_verified"]]
    assert verified == ["network_egress", "syscall", "ipc"] and domain(whole, "ipc")["claim"] == token("unmeasured")
    assert "keyctl" in logged(box, source="seccomp")[0]["detail"]


@pytest.mark.parametrize("call, finding", [("capset", "capabilities"), ("seccomp", "no seccomp filter of ours")])
def test_a_step_that_claims_success_and_did_nothing_is_caught_from_outside(box, call, finding):
    pretend = box.prefix / "helpers/pretend"
    box.use(NS)
    result = box.bare(pretend, call, *box.command("echo", "started"))
    assert (result.returncode, result.stdout) == (REFUSED, "") and finding in result.stderr
    assert succeeded(box.bare(pretend, "sync", *box.command("echo", "started"))) == "started\n"


def test_no_secret_is_stored(box, lab):
    shaped, set_value = "ghp_" + "A1b2" * 9, "dummy-value-set-by-flag"
    script = f"""cat /$API_TOKEN /{shaped} /$OTHER; touch $API_TOKEN; curl -s $API_TOKEN.test; ./{shaped}; exit 1"""
    flags = ["--env=API_TOKEN", f"--env=OTHER={set_value}", "--trace=all", "--allow-host=a.test", "--agent-id", shaped]
    box.run("sh", "-c", script, "dummy-argument-9c1", flags=flags)
    stored = b"".join(path.read_bytes() for path in (box.home / ".aasm").rglob("*") if path.is_file()).decode()
    assert not any(secret.lower() in stored.lower() for secret in (SECRET, shaped, set_value, "dummy-argument"))
    body = receipt(box)["body"]
    assert (body["asserted_identity"]["agent_id"], body["withheld_fields"]) == (
        {"kind": "withheld"},
        ["asserted_identity_agent_id"],
    )
    assert "API_TOKEN" in stored and len(logged(box, withheld=True)) >= 5 and verify(box)[0] == 0
    assert "looks like a credential" in succeeded(box.bare(box.aasm, "explain"))


@pytest.mark.parametrize(
    "name, value, withheld",
    [("A_SECRET", "/Zq8dummy//AAAAdummy", True), ("DB_PW", "dummy1234", True), ("NODE_ENV", "production", False)],
)
def test_which_values_are_redacted(box, name, value, withheld):
    for flag in (name, f"{name}={value}"):
        box.sh(f"cat /absent/${name}", flags=["--env", flag], env={name: value} if flag == name else {})
        assert (value.rpartition("/")[2] not in log_of(latest(box)).read_text()) == withheld


def change(whole, name, **fields):
    domain(whole, name).update(
        {key: token(value) if isinstance(value, str) else value for key, value in fields.items()}
    )


BREAKS = {
    "R0": lambda whole: whole["body"]["domains"].pop(),
    "R0 twice": lambda whole: change(whole, "ipc", domain="credential"),
    "R1": lambda whole: change(whole, "credential", claim="observed"),
    "R1 references": lambda whole: change(whole, "credential", claim="observed", evidence_basis="decision"),
    "R2 references": lambda whole: change(
        whole, "ipc", claim="denied_before_execution", evidence_basis="decision", prevention_supported=True
    ),
    "R2": lambda whole: change(whole, "ipc", claim="denied_before_execution"),
    "R2 flag": lambda whole: change(whole, "syscall", prevention_supported=False),
    "R2b": lambda whole: change(whole, "ipc", prevention_supported=True),
    "R3": lambda whole: whole["body"]["degraded"].append({"kind": "control_shortfall", "domain": token("syscall")}),
    "R4": lambda whole: whole["body"].update(backend=None),
    "R5": lambda whole: change(whole, "syscall", state="unmeasured"),
    "R6": lambda whole: whole["body"]["policy"].update(source={"kind": "withheld"}),
    "R7": lambda whole: whole["body"]["execution"].update(ended_at_unix_secs=1),
    "R8": lambda whole: whole["body"].update(
        workspace={
            "not_transactional": [
                token(word) for word in ("network_side_effects", "database_side_effects", "processes_and_ipc")
            ]
        }
    ),
    "schema": lambda whole: whole.update(schema="aasm.execution.receipt/9"),
    "token": lambda whole: change(whole, "ipc", claim="proven"),
}


@pytest.mark.parametrize("rule", BREAKS)
def test_a_resealed_receipt_that_breaks_a_rule_fails(box, rule):
    box.attempt("syscall", "keyctl")
    whole = receipt(box)
    assert verify(box, rewrite(box, whole))[0] == 0
    BREAKS[rule](whole)
    status, found = verify(box, rewrite(box, whole))
    assert (status, found["seal"], found["event_log"], found["trustworthy"]) == (1, "holds", "matches", False)
    assert [defect.partition(":")[0] for defect in found["defects"]] == [rule.split()[0]]


def test_the_seal_and_the_log_are_reported_apart(box):
    box.run("false")
    whole, log = receipt(box), log_of(latest(box))
    original = log.read_bytes()
    log.write_bytes(original.replace(b"control", b"contro1"))
    status, found = verify(box)
    assert (status, found["seal"], found["defects"], found["event_log"]) == (1, "holds", [], "mismatch")
    assert box.bare(box.aasm, "explain").returncode == 1
    log.unlink()
    assert (verify(box)[0], verify(box)[1]["event_log"]) == (0, "missing")
    assert verify(box, "--require", '.verification.event_log == "matches"')[0] == 1
    for code, seal in ((0, "mismatch"), (1.0, "uncomputable")):
        whole["body"]["execution"]["exit_code"] = code
        status, found = verify(box, rewrite(box, whole, reseal=False))
        assert (status, found["seal"], found["defects"]) == (1, seal, [])
        assert box.bare(box.aasm, "receipt", "inspect").returncode == 1
        assert "damaged" in succeeded(box.bare(box.aasm, "receipt", "list"))


@pytest.mark.parametrize(
    "requirement, status",
    [
        (".body.execution.exit_code == 0", 0),
        ('.posture == "ready" # a comment', 0),
        ('.body.domains[] | select(.domain.value == "syscall") | .independently_verified', 0),
        ('any(.events[]; .type == "denial" and .source == "proxy") | not', 0),
        (".body.domains[].independently_verified", 1),
        ('.body.domains[] | select(.domain.value == "misspelt") | true', 1),
        (".body.misspelt", 1),
        ('"true"', 1),
        (".body.run_id.x", 1),
        (".body |", 2),
    ],
)
def test_require(box, requirement, status):
    box.run("true")
    assert box.bare(box.aasm, "receipt", "verify", "--require", "true", "--require", requirement).returncode == status


def test_a_bad_requirement_names_its_own_option(box):
    box.run("true")
    assert "error: --require: " in box.bare(box.aasm, "receipt", "verify", "--require", ".body |").stderr
    failed = box.bare(box.aasm, "receipt", "verify", "--require", 'error("stop")').stdout
    assert 'requirement: fails: error("stop") (stop)' in failed


@pytest.mark.parametrize(
    "damage, message",
    [
        (lambda text: text[: len(text) // 2], "cut short"),
        (lambda text: "", "cut short"),
        (lambda text: text + " " * (17 << 20), "larger than 16 MiB"),
        (lambda text: text.replace('"arg_count"', '"arg\\u005fcount": 9, "arg_count"'), "appears twice"),
        (lambda text: text.replace('"arg_count"', '"arg_count\\u0000"'), "NUL"),
        (lambda text: text.replace('"arg_count": 0', '"arg_count": ' + "9" * 30), "64 bits"),
        (lambda text: '{"a":' * 100, "nesting too deep"),
        (lambda text: text + "{}", "line"),
        (lambda text: text.replace('"arg_count": 0', '"arg_count": NaN'), "not JSON"),
        (lambda text: '{"é": 1,}', "not JSON"),
        (lambda text: '{"\\é": 1}', "not JSON"),
        (lambda text: "[]", "not a JSON object"),
        (lambda text: "{}", "not a receipt"),
    ],
)
def test_a_damaged_file_gets_a_clear_error(box, damage, message):
    box.run("true")
    status, found = verify(box, box.write("copy.json", damage(latest(box).read_text())))
    assert (status, found["trustworthy"]) == (1, False) and message in found["error"] and "copy.json" in found["error"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_a_copy_with_crlf_or_a_byte_order_mark_verifies(box, encoding):
    box.run("true", flags=["--team-id", "é\U0001f600"])
    assert verify(box, box.write("copy.json", latest(box).read_text().replace("\n", "\r\n").encode(encoding)))[0] == 0


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "utf-16-be", "latin-1"])
def test_a_receipt_or_a_log_in_another_encoding_fails_by_name(box, encoding):
    box.run("true", flags=["--team-id", "é", "--read", box.mkdir(box.outside / "é")])
    for path, field in ((log_of(latest(box)), "event_log_detail"), (latest(box), "error")):
        path.write_bytes(path.read_text().encode(encoding))
        status, found = verify(box)
        assert status == 1 and str(path) in found[field] and "not UTF-8 text; save it as UTF-8" in found[field]


def test_the_stored_sample_of_each_format_opens(box):
    for sample in (REPOSITORY / "tests/samples/receipts-v1").iterdir():
        box.write(store(box) / sample.name, sample.read_bytes())
    status, verdict = verify(box, latest(box))
    assert (status, verdict["event_log"]) == (0, "matches") and receipt(box)
    assert "--allow-host other.test" in succeeded(box.bare(box.aasm, "explain"))
    assert "network.allowlist" in succeeded(box.bare(box.aasm, "receipt", "inspect"))
    assert latest(box).stat().st_mode & 0o777 == 0o600


def test_a_receipt_directory_that_is_removed_during_a_run_is_made_again(box):
    process = box.start(*box.command("sh", "-c", "echo ready; read line"), stdin=subprocess.PIPE)
    assert process.stdout.readline() == "ready\n"
    shutil.rmtree(store(box))
    assert (process.communicate("\n")[1], process.returncode) == ("", 0) and verify(box, latest(box))[0] == 0


def test_list_inspect_and_prune(box):
    assert json.loads(succeeded(box.bare(box.aasm, "receipt", "list", "--json"))) == []
    ids = [box.reported("sh", "-c", f"exit {code}")[1]["session_id"] for code in range(5)]

    def ask(*arguments):
        return succeeded(box.bare(box.aasm, "receipt", *arguments))

    assert ask("list", "--jq", ".[].run_id").split() == ids[::-1]
    assert [line.split()[-1] for line in ask("list", "--limit", 2).splitlines()[1:]] == ["4", "3"]
    assert ask("inspect", ids[1][:8], "--jq", ".body.execution.exit_code") == "1\n"
    assert all(text in ask("inspect", "--path", latest(box)) for text in (*DOMAINS, "sh, which exited 4", "(asserted)"))

    old = int(time.time()) - 3 * 86400
    for name in ("a.execution-receipt.json", "a.events.jsonl", "b.events.jsonl", "c.draft", "notes.txt"):
        box.write(store(box) / f"{old}-{name}", "")
    assert box.bare(box.aasm, "receipt", "prune").returncode == 2
    assert (
        ask("prune", "--older-than", "4d", "--jq", ".removed")
        == ask("prune", "--older-than=2d", "--keep=6", "--jq", ".removed")
        == "0\n"
    )
    assert ask("prune", "--older-than", "2d") == "Removed 1, and kept 5.\n"
    assert (
        ask("prune", "--keep", 2, "--jq", ".removed") == "3\n"
        and ask("list", "--jq", ".[].run_id").split() == ids[:2:-1]
    )
    assert len(list(store(box).iterdir())) == 2 * 2 + 1


def test_the_sandbox_cannot_reach_the_receipts(box):
    box.run("true")
    first = latest(box)
    assert box.sh(f"cat {first}; rm -rf {store(box)}", flags=["--write", box.home]).stdout == "" and first.exists()


@pytest.mark.static
@pytest.mark.slow
def test_listing_takes_memory_only_for_what_it_shows(box):
    box.mkdir(store(box))
    names = [f"{1000 + index // 3}-{index:036}.execution-receipt.json" for index in range(30000)]
    for index, name in enumerate(names):
        if index % 10000 == 0:
            first = box.write(store(box) / name, "")
        else:
            os.link(first, store(box) / name)
    listing = box.bare("prlimit", "--data=1500000", box.aasm, "receipt", "list", "--limit=20", "--json")
    assert [entry["path"] for entry in json.loads(succeeded(listing))] == [str(store(box) / n) for n in names[:-21:-1]]


def test_a_withheld_program_adds_no_word_to_the_formats_closed_list(box):
    box.run(box.write(SECRET, "#!/bin/sh\n", 0o755), env={"API_TOKEN": SECRET})
    body = receipt(box)["body"]
    assert body["spec"]["program"] == {"kind": "value", "value": "(withheld)"} and body["withheld_fields"] == []
