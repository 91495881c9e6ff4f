"""Conformance: a host that has rules gets only the requests that they allow."""

import pytest

from api import Api
from harness import NAMESPACES, REFUSED
from records import domain, logged, receipt

pytestmark = [pytest.mark.usefixtures("backend"), pytest.mark.slow_in_guest]


@pytest.fixture
def api(box, lab):
    return Api(box, lab)


def received(box, api, *flags):
    """Tries three requests, and returns those that reached the server."""
    api.requests.clear()
    result = box.sh(f"curl -s {api.url}/a; curl -s {api.url}/b; curl -sd x {api.url}/a", flags=flags)
    assert result.returncode != REFUSED, result.stderr
    return [f"{request.method} {request.path}" for request in api.requests]


def test_a_rule_outranks_a_plain_allow(box, api):
    plain = ["--allow-host", "svc.test"]
    assert received(box, api, *plain) == ["GET /a", "GET /b", "POST /a"]
    assert received(box, api, *plain, "--allow-http", "GET svc.test/a") == ["GET /a"]
    (control,) = logged(box, type="control", target="network.http and network.git")
    assert control["detail"] == "permit-only:GET svc.test/a"
    assert domain(receipt(box), "network_egress")["claim"]["value"] == "denied_before_execution"


def test_rules_add_up_within_a_tier_and_intersect_between_tiers(box, api):
    host = f"svc.test:{api.port}"
    own = ["--allow-http", f"GET {host}/a", "--allow-http", f"HEAD,POST {host}/a"]
    broader = box.policy(f'network: {{http: [{{host: "{host}", methods: [GET]}}]}}', "broader.yaml")
    narrower = box.policy(f'network: {{allowlist: ["{host}"]}}', "narrower.yaml")
    tiers = ["--policy", broader, "--policy", narrower]
    assert received(box, api, *own) == ["GET /a", "POST /a"]
    assert received(box, api, *tiers) == ["GET /a", "GET /b"]
    assert received(box, api, *tiers, *own) == ["GET /a"]


def test_a_standalone_proxy_holds_the_rules_of_its_own_policy(box, api, backend):
    flags = box.start_proxy(f'network: {{http: [{{host: "svc.test:{api.port}", methods: [GET], paths: [/a]}}]}}')
    if not box.cannot(NAMESPACES, "--proxy", *flags):
        assert received(box, api, *flags) == ["GET /a"]
        waived = [*flags, "--allow-http", "GET svc.test/b", "--allow-degraded", "network_egress"]
        assert "put it in that one's policy" in box.refusal(*waived)
