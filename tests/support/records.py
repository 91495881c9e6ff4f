"""Reads a run's receipt and event log with none of aasm's code."""

import hashlib
import json

import jsonschema

from harness import REPOSITORY

SCHEMAS = {
    name: json.loads((REPOSITORY / f"docs/schemas/{name}.schema.json").read_text()) for name in ("receipt", "event")
}


def sha256(data):
    return "sha256:" + hashlib.sha256(data).hexdigest()


def digest(value):
    return sha256(json.dumps(value, sort_keys=True, separators=(",", ":"), ensure_ascii=False).encode())


def store(box):
    return box.home / ".aasm/execution-receipts"


def latest(box):
    return max(store(box).glob("*.execution-receipt.json"), key=lambda path: path.stat().st_mtime_ns)


def log_of(path):
    return path.with_name(path.name.replace(".execution-receipt.json", ".events.jsonl"))


def receipt(box):
    """The latest, once it is known to match its schema, its seal and its log."""
    whole = json.loads(latest(box).read_text())
    jsonschema.validate(whole, SCHEMAS["receipt"])
    assert whole["seal"]["digest"] == digest(whole["body"])
    assert whole["body"]["evidence_refs"][-1]["detail_digest"] == sha256(log_of(latest(box)).read_bytes())
    return whole


def logged(box, **wanted):
    """The latest run's events that have these values, with their repeats added in."""
    records = [json.loads(line) for line in log_of(latest(box)).read_text().split("\n")[:-1]]
    validator = jsonschema.Draft7Validator(SCHEMAS["event"])
    for record in records[:200]:
        validator.validate(record)
    for repeat in [record for record in records if "repeats" in record]:
        first = records[repeat["repeats"]]
        first |= {"count": first["count"] + repeat["count"]} | {key: repeat[key] for key in repeat.keys() & {"detail"}}
    return [record for record in records[1:] if "repeats" not in record and wanted.items() <= record.items()]


def domain(whole, name):
    (entry,) = [entry for entry in whole["body"]["domains"] if entry["domain"]["value"] == name]
    return entry


def make_key(box, path, algorithm="-algorithm ed25519"):
    """Returns the private key's path and the public one's."""
    box.host(f"openssl genpkey -quiet {algorithm} -out {path}; openssl pkey -in {path} -pubout -out {path}.pub")
    return path, path.with_name(f"{path.name}.pub")


def verify(box, *arguments, **options):
    result = box.bare(box.aasm, "receipt", "verify", "--json", *arguments, **options)
    return result.returncode, json.loads(result.stdout)
