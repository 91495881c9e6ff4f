"""Policies with leases."""

import json

READ, WRITE, EGRESS, NAMES = "filesystem_read", "filesystem_write", "network_egress", "name_resolution"


def lease(domain, scope="whole", ttl=None, **more):
    return {"domain": domain, "scope": scope, "reason": "a test", "ttl_seconds": ttl, **more}


def leased(box, *leases, name="policy.yaml", files=True, **keys):
    """The flag for a policy with these leases, and with ones for the project unless they are among them."""
    stated = {entry["domain"] for entry in leases}
    usual = [lease(domain, ["${PROJECT}"]) for domain in (READ, WRITE) if files and domain not in stated]
    return ["--policy", box.policy(json.dumps({**keys, "authority": {"leases": [*leases, *usual]}}), name)]
