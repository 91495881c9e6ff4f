"""--sign-key and verify --key."""

import base64
import hashlib
import json
import os
import re
import sys
from pathlib import Path

import pytest

from harness import REPOSITORY, on_native_too, succeeded
from records import digest, latest, log_of, make_key, receipt, sha256, store, verify

P256 = "-algorithm ec -pkeyopt ec_paramgen_curve:P-256"
TOOLS = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "aasm-tools"
INDEPENDENT = """
import json, sys
from cryptography.hazmat.primitives.serialization import load_pem_public_key
from securesystemslib.dsse import Envelope
from securesystemslib.signer import SSlibKey
envelope = json.load(open(sys.argv[1]))
key = SSlibKey.from_crypto(load_pem_public_key(open(sys.argv[2], "rb").read()), envelope["signatures"][0]["keyid"])
Envelope.from_dict(envelope).verify([key], 1)
"""


@pytest.fixture
def key(box):
    return make_key(box, box.outside / "key")


def envelope_of(box):
    return Path(str(latest(box)).replace(".execution-receipt.json", ".intoto.jsonl"))


def predicate(box, key, *argv, **options):
    succeeded(box.run(*(argv or ["true"]), flags=["--sign-key", key[0]], **options))
    status, verdict = verify(box, "--key", key[1], **options)
    assert status == 0
    return verdict["attestation"]["predicate"]


@pytest.mark.parametrize("algorithm", ["-algorithm ed25519", P256])
def test_an_independent_library_verifies_the_envelope(box, missing, algorithm):
    if not (TOOLS / "python/securesystemslib").exists():
        missing("securesystemslib")
    (private, public), (_, other) = (make_key(box, box.outside / name, algorithm) for name in ("key", "other"))
    box.ok("true", flags=["--sign-key", private])
    for candidate, status in ((public, 0), (other, 1)):
        command = [sys.executable, "-c", INDEPENDENT, envelope_of(box), candidate]
        assert box.bare(*command, root=True, env={"PYTHONPATH": str(TOOLS / "python")}).returncode == status
        assert verify(box, "--key", candidate)[0] == status
    statement = json.loads(base64.b64decode(json.loads(envelope_of(box).read_text())["payload"]))
    assert statement["_type"] == "https://in-toto.io/Statement/v1" and statement["subject"] == [
        {"name": path.name, "digest": {"sha256": hashlib.sha256(path.read_bytes()).hexdigest()}}
        for path in (latest(box), log_of(latest(box)))
    ]


def reseal(box, change):
    whole = json.loads(latest(box).read_text())
    change(whole["body"])
    whole["seal"]["digest"] = digest(whole["body"])
    latest(box).write_text(json.dumps(whole))


def swap_log(box):
    text = log_of(latest(box)).read_text().replace("exited 1", "exited 0")
    log_of(latest(box)).write_text(text)
    reseal(box, lambda body: body["evidence_refs"][-1].update(detail_digest=sha256(text.encode())))


def change_statement(box):
    envelope = json.loads(envelope_of(box).read_text())
    payload = base64.b64decode(envelope["payload"]).replace(b'"measured"', b'"asserted"')
    envelope_of(box).write_text(json.dumps(envelope | {"payload": base64.b64encode(payload).decode()}))


FORGERIES = {
    "resealed": lambda box: reseal(box, lambda body: body["execution"].update(exit_code=0)),
    "swapped log": swap_log,
    "no log": lambda box: log_of(latest(box)).unlink(),
    "no attestation": lambda box: envelope_of(box).unlink(),
    "another run's": lambda box: (set(store(box).glob("*.intoto.jsonl")) - {envelope_of(box)})
    .pop()
    .rename(envelope_of(box)),
    "changed statement": change_statement,
    "no signature": lambda box: envelope_of(box).write_text(re.sub(r"\[.*\]", "[]", envelope_of(box).read_text())),
    "not JSON": lambda box: envelope_of(box).write_bytes(b"\xff{"),
}


@pytest.mark.parametrize("forgery", FORGERIES)
def test_a_forgery_that_passes_without_the_key_fails_with_it(box, key, forgery):
    for _ in range(2):
        box.sh("exit 1", flags=["--sign-key", key[0]])
    assert verify(box, "--key", key[1])[0] == 0
    FORGERIES[forgery](box)
    status, verdict = verify(box, "--key", key[1])
    assert (verify(box)[0], status, verdict["signature"], verdict["attestation"]) == (0, 1, "fails", None)


@on_native_too
@pytest.mark.parametrize("place", ["project", "outside"])
def test_a_key_inside_a_grant_is_hidden(box, place):
    private, _ = make_key(box, getattr(box, place) / "key")
    (box.home / "link").symlink_to(private)
    text, script = private.read_text(), f"cat {private}.pub {private} /dev/fd/[3-9]; echo x >{private}"
    assert "PRIVATE" in box.sh(f"cat {private}", flags=["--read", box.outside]).stdout
    output = box.sh(script, flags=["--read", box.outside, "--sign-key", box.home / "link"]).stdout
    assert "PUBLIC" in output and "PRIVATE" not in output and private.read_text() == text
    with private.open() as file:
        assert "descriptor" in box.refusal("--sign-key", private, stdin=file)


@pytest.mark.parametrize(
    "make, words",
    [
        ("openssl genpkey -algorithm ed25519 -aes256 -pass pass:dummy -out key", "it is encrypted"),
        ("openssl genpkey -quiet -algorithm rsa -out key", "neither an Ed25519 nor a P-256"),
        ("openssl genpkey -algorithm ec -pkeyopt ec_paramgen_curve:P-384 -out key", "neither an Ed25519 nor a P-256"),
        ("openssl genpkey -algorithm ed25519 | openssl pkey -pubout -out key", "it is a public key"),
        ("openssl genpkey -algorithm ed25519 -outform der -out key", "not PEM"),
        ("echo '-----BEGIN OPENSSH PRIVATE KEY-----' >key", "OpenSSH's format"),
        ("head -c 70000 /dev/zero >key", "64 KiB"),
        ("openssl genpkey -algorithm ed25519 -out key; ln key other", "another hard link"),
        ("touch key", "not a private key"),
        ("true", "No such file"),
    ],
)
def test_a_wrong_key_is_named_before_the_launch(box, make, words):
    box.host(make, cwd=box.outside)
    assert words in box.refusal("--sign-key", box.outside / "key")


def test_a_key_that_is_given_in_place_of_a_path_is_not_printed(box, key):
    text = key[0].read_text()
    secret = text.splitlines()[1]
    script = box.write(box.outside / "aasm-ci", (REPOSITORY / "oci/ci/aasm-ci").read_text(), 0o755)
    inputs = {"AASM_COMMAND": "true", "AASM_OUTPUT": "records", "AASM_SIGN_KEY": secret}
    for message, words in (
        (box.refusal(f"--sign-key={text}"), "a key's text"),
        (verify(box, f"--key={text}")[1]["error"], "a key's text"),
        (box.bare(script, env=inputs | {"PATH": f"{box.env['PATH']}:{box.prefix}/bin"}).stderr, "neither a key"),
    ):
        assert words in message and secret not in message


def test_the_file_of_events_does_not_make_the_work_tree_dirty(box, key):
    box.host("git init -q")
    box.ok("true", flags=["--sign-key", key[0], "--events", "events.jsonl"])
    assert verify(box, "--key", key[1], "--require=.attestation.predicate.repository.dirty == false")[0] == 0


def test_a_key_can_have_crlf_and_a_byte_order_mark_or_come_from_a_pipe(box, key):
    saved = box.write(box.outside / "saved", b"\xef\xbb\xbf" + key[0].read_bytes().replace(b"\n", b"\r\n"))
    for source in (saved, f"<(cat {key[0]})"):
        succeeded(box.bare("bash", "-c", f"{box.aasm} run --profile workspace --sign-key {source} exec true"))
        assert verify(box, "--key", key[1])[0] == 0
    assert "it is a private key" in verify(box, "--key", key[0])[1]["error"]


@pytest.mark.parametrize(
    "change, dirty",
    [("true", False), ("touch file", False), ("echo x >ignored", False), ("echo b >file", True), ("rm file", True)]
    + [("echo x >sub/new", True), ("echo b >file; git add file; echo a >file", True)],
)
def test_the_statement_has_the_commit_as_it_was_before_the_run(box, key, change, dirty):
    setup = "git init -q; mkdir sub; echo a >file; echo ignored >.gitignore; git add -A"
    commit = box.host(f"{setup}; git -c user.name=T -c user.email=t@e.test commit -qm a; {change}; git rev-parse HEAD")
    assert bool(box.host("git status --porcelain")) == dirty
    measured = predicate(box, key, "touch", "later", cwd=box.project / "sub")["repository"]
    assert measured == {"basis": "measured", "commit": commit.strip(), "dirty": dirty}


def test_the_statement_has_the_program_the_policy_and_the_ci_job(box, key):
    script = box.write("job", "#!/bin/sh\necho : >>job\n", 0o755)
    before = sha256(script.read_bytes())
    found = predicate(box, key, "./job", env={"GITLAB_CI": "true", "CI_JOB_ID": "7", "CI_PROJECT_PATH": "a/b"})
    assert found["program"] == {"basis": "measured", "name": "job", "digest": before}
    assert found["policy"] == {"basis": "measured", "digest": receipt(box)["body"]["policy"]["canonical_digest"]}
    assert found["ci"].items() >= {"basis": "asserted", "provider": "gitlab", "job": "7", "repository": "a/b"}.items()
    assert found["repository"]["basis"] == predicate(box, key)["ci"]["basis"] == "unmeasured"


def test_the_manuals_gate_passes_only_this_pipelines_run(box):
    private, _ = make_key(box, box.outside / "aasm")
    script = box.write(box.outside / "aasm-ci", (REPOSITORY / "oci/ci/aasm-ci").read_text(), 0o755)
    commit = box.host("git init -q; git -c user.name=T -c user.email=t@e commit -qm a --allow-empty; git rev-parse @")
    box.env |= {"GITHUB_ACTIONS": "true", "GITHUB_SHA": commit.strip(), "GITHUB_RUN_ID": "5"}
    box.env["PATH"] += f":{box.prefix}/bin"
    inputs = {"COMMAND": "env", "PROFILES": "workspace", "OUTPUT": f"{box.outside}/records", "OPTIONS": "--env=*"}
    inputs["SIGN_KEY"] = private.read_text()
    assert "PRIVATE" not in succeeded(box.bare(script, env={f"AASM_{name}": value for name, value in inputs.items()}))
    (gate,) = re.findall("```bash\n(.*?)```", (REPOSITORY / "docs/signing.md").read_text(), re.DOTALL)
    for env, status in (({}, 0), ({"GITHUB_RUN_ID": "6"}, 1), ({"GITHUB_SHA": "0" * 40}, 1)):
        assert box.bare("bash", "-c", gate, cwd=box.outside, env=env).returncode == status
