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
    """The latest run's events that have these values."""
    records = [json.loads(line) for line in log_of(latest(box)).read_text().split("\n")[:-1]]
    validator = jsonschema.Draft7Validator(SCHEMAS["event"])
    for record in records[:200]:
        validator.validate(record)
    return [record for record in records[1:] if wanted.items() <= record.items()]


def domain(whole, name):
    (entry,) = [entry for entry in whole["body"]["domains"] if entry["domain"]["value"] == name]
    return entry
