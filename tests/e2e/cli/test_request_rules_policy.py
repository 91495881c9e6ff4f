"""How network.http, network.git and `exclusive` are read, and what the tiers make of them."""

import json
import shutil

import pytest

from api import Api
from harness import REFUSED, SECRET, succeeded
from lab import FAR, web

PUSH = ["--profile", "github", "--allow-git-push", "github.com/me/app#agent/**"]


def show(box, *flags):
    return json.loads(succeeded(box.bare(box.aasm, "policy", "show", "--json", *flags)))


def values(box, key, *flags):
    return [rule["value"] for rule in show(box, *flags)["network"][key]["rules"]]


def tiers(box, *texts):
    return [word for i, text in enumerate(texts) for word in ("--policy", box.policy(text, f"{i}.yaml"))]


@pytest.mark.parametrize(
    "flag, typed, meant, hosts",
    [
        ("http", "GET a.test/v1/**", "GET a.test/v1/**", ["a.test:443", "a.test:80"]),
        ("http", " post , get  HTTPS://A.test/v1 ", "GET,POST a.test:443/v1", ["a.test:443"]),
        ("http", "get put http://a.test:81/", "GET,PUT a.test:81/", ["a.test:81"]),
        ("http", "GET,* [3fff::2]:8/x", "* [3fff::2]:8/x", ["[3fff::2]:8"]),
        ("http", "GET db*.a.test:443/**", "GET db*.a.test:443/**", ["db*.a.test:443"]),
        ("git-fetch", "https://a.test/me/app.git/", "a.test:443/me/app.git", ["a.test:443"]),
        ("git-push", "a.test:8/me/*#refs/tags/v*", "a.test:8/me/*#refs/tags/v*", ["a.test:8"]),
    ],
)
def test_a_flag_is_taken_as_people_type_it(box, flag, typed, meant, hosts):
    flags = [f"--allow-{flag}", typed]
    assert values(box, flag.split("-")[0], *flags) == [meant]
    assert values(box, "allowlist", *flags) == hosts


@pytest.mark.parametrize(
    "flag, typed, cure",
    [
        ("http", "a.test/v1", "write the methods"),
        ("http", "GET a.test", "write a.test/**"),
        ("http", "GTE a.test/", 'unknown method "GTE"'),
        ("http", ", a.test/", "name a method"),
        ("http", f"GET a.test/x?key={SECRET}", "leave out what follows"),
        ("http", f"GET https://me:{SECRET}@a.test/", "leave out the user"),
        ("http", "GET a.test/a/../b", "dot segment"),
        ("http", "GET a.test/a**", "whole segment"),
        ("http", "GET a.test/a b.test/b", "one path at a time"),
        ("http", "GET a.test:22/", "ssh"),
        ("http", "GET ftp://a.test/", "only over HTTPS"),
        ("http", "GET a.test/" + "x" * 1024, "at most 1024 bytes"),
        ("git-fetch", "git@a.test:me/app.git", "write a.test/me/app.git"),
        ("git-fetch", "ssh://git@a.test:2222/me/app", "write a.test/me/app"),
        ("git-fetch", f"https://me:{SECRET}@a.test/me/app", "leave out the user"),
        ("git-fetch", "a.test", "name a repository"),
        ("git-fetch", "a.test/me/app#main", "--allow-git-push"),
        ("git-push", "a.test/me/app", "name the branch"),
        ("git-push", "a.test/me/app#", "name a branch"),
        ("git-push", "a.test/me/app#a,b", "one branch at a time"),
        ("git-push", "a.test/me/app#a:b", "git allows no branch"),
        ("host", "*example.com", "other people's domains"),
        ("host", "a*b*.example.com", "once in the first label"),
        ("host", "a.b*.example.com", "once in the first label"),
    ],
    ids=lambda value: value[:40],
)
def test_a_bad_flag_is_refused_with_the_cure(box, flag, typed, cure):
    result = box.run("echo", "started", flags=[f"--allow-{flag}", typed])
    assert result.returncode and not result.stdout and cure in result.stderr and SECRET not in result.stderr


def test_a_file_says_what_the_flags_say(box):
    policy = tiers(
        box,
        """network:
          http: [{host: "https://a.test/", methods: [get, POST], paths: [/a, /b/*]}, {host: b.test}]
          git: [{repository: c.test/me/app, push: [main, agent/**]}, {repository: c.test/lib/*, push: []}]""",
    )
    assert values(box, "http", *policy) == ["* b.test/**", "GET,POST a.test:443/a", "GET,POST a.test:443/b/*"]
    assert values(box, "git", *policy) == ["c.test/lib/*", "c.test/me/app#agent/**", "c.test/me/app#main"]


@pytest.mark.parametrize(
    "text, cure",
    [
        ("http: [{host: a.test, methods: []}]", "methods: this is empty"),
        ("http: [{host: a.test, methods: }]", "methods: this is empty"),
        ("http: [{host: a.test, paths: []}]", "paths: this is empty"),
        ("http: [{host: a.test, method: [GET]}]", 'did you mean "methods"'),
        ("http: [{host: a.test, methods: GET}]", "expected a list"),
        ("http: [{host: a.test, paths: [.evil.test/]}]", "a path starts with /"),
        ("http: [{host: a.test/v1}]", 'under "paths"'),
        ("http: [{methods: [GET]}]", '"host" is missing'),
        ("http: [GET a.test/]", "expected a map"),
        ("git: [{repository: a.test/app#main}]", 'under "push"'),
        ("git: [{repository: a.test/app, push: true}]", "expected a list"),
        (f"http: [{{host: a.test, paths: {[f'/{i}' for i in range(1001)]}}}]", "more than 1000"),
    ],
    ids=lambda value: value[:40],
)
def test_a_bad_entry_is_refused_with_its_place(box, text, cure):
    message = box.refusal(*tiers(box, f"network: {{{text}}}"))
    assert "0.yaml:1:" in message and cure in message


def test_a_rules_host_is_bound_by_a_broader_tier(box):
    policy = tiers(box, 'network: {allowlist: ["a.test:443"]}', "{}")
    assert values(box, "allowlist", *policy, "--allow-http", "GET a.test/**") == ["a.test:443"]
    assert "forbidden by" in box.refusal(*policy, "--allow-http", "GET b.test/**")
    assert "forbidden by" in box.refusal(*policy, "--allow-git-fetch", "a.test:8443/app")


def test_a_flag_that_a_broader_tiers_rules_leave_nothing_of_is_refused(box):
    policy = tiers(box, "include: [npm]\nnetwork: {git: [{repository: a.test/**}]}", "{}")
    assert "forbidden by profile npm" in box.refusal(*policy, "--allow-http", "PUT registry.npmjs.org/app")
    assert "forbidden by" in box.refusal(*policy, "--allow-git-push", "a.test/app#main")
    box.ok("true", flags=[*policy, "--allow-http", "HEAD registry.npmjs.org/app", "--allow-git-fetch", "a.test/app"])


def test_the_same_rule_in_two_tiers_stays_in_both(box):
    rule = "network: {http: [{host: a.test, methods: [GET]}]}"
    flags = [*tiers(box, rule, rule), "--allow-http", "GET,PUT a.test/x"]
    assert [(r["value"], r["tier"]) for r in show(box, *flags)["network"]["http"]["rules"]] == [
        ("GET a.test/**", 1),
        ("GET a.test/**", 2),
        ("GET,PUT a.test/x", 2),
    ]
    assert "permit-only:GET,PUT a.test/x (tier 2)" in box.plan(*flags)["domain.network_egress.requested_detail"]


def test_git_rules_close_a_profiles_ssh_and_make_its_other_hosts_read_only(box):
    before, after = values(box, "allowlist", *PUSH[:2]), values(box, "allowlist", *PUSH)
    assert set(before) - set(after) == {"github.com:22", "ssh.github.com:443"}
    assert set(values(box, "http", *PUSH)) == {f"GET {host}/**" for host in after if not host.startswith("github.com:")}
    assert "warning" not in box.run("true", flags=PUSH).stderr


@pytest.mark.parametrize("named, way", [("github.com:22", "ssh"), ("*", "ssh"), ("api.github.com:443", "the API")])
def test_a_way_round_that_the_user_named_stays_open_with_a_warning(box, named, way):
    flags = [*PUSH, "--allow-host", named]
    assert named in values(box, "allowlist", *flags) and not values(box, "denylist", *flags)
    assert f"allows {named}, so {way}" in box.run("true", flags=flags).stderr


def test_a_credential_with_no_port_does_not_open_ssh(box, lab):
    server = lab.serve(web, port=22)
    script, flags = "exchange('svc.test', 22, b'SSH-2.0-x\\r\\n\\r\\n')", ["--credential", "API_TOKEN@svc.test"]
    succeeded(box.python(script, flags=[*flags, "--allow-git-fetch", "svc.test/app"]))
    assert not server.settled()
    box.python(script, flags=flags)
    assert server.settled()


def test_a_narrower_tier_cannot_reopen_ssh(box):
    policy = tiers(box, "include: [github]\nnetwork: {git: [{repository: github.com/me/*}]}", "{}")
    assert "forbidden by" in box.refusal(*policy, "--allow-host", "github.com:22")


def binding(exclusive=None):
    stated = f", exclusive: {exclusive}" if exclusive else ""
    return f"credentials: {{brokered: [{{env: API_TOKEN, hosts: [svc.test]{stated}}}]}}"


@pytest.mark.parametrize(
    "texts, admitted",
    [
        ([binding()], False),
        ([binding("false")], True),
        ([binding("false"), binding("false")], True),
        ([binding("true"), binding("false")], False),
        ([binding(), binding("false")], False),
        ([binding("false"), binding()], False),
        ([binding("true"), "credentials: {brokered: []}"], False),
    ],
)
def test_another_credential_passes_only_if_every_tier_admits_it(box, lab, texts, admitted):
    api = Api(box, lab)
    flags = [*tiers(box, *texts), "--allow-host", "svc.test"]
    result = box.sh(f"curl -s -H 'Authorization: Bearer dummy-other' {api.url}", flags=flags)
    assert result.returncode != REFUSED, result.stderr
    assert api.got("dummy-other") == admitted


def test_the_hosts_own_network_cannot_hold_a_rule(box):
    assert "the profile npm cannot hold" in box.refusal("--no-proxy", "--allow-host", "*", "--profile", "npm")


def test_a_proxy_that_cannot_end_tls_gives_no_plain_allow(box, lab):
    api = Api(box, lab)
    box.aasm = shutil.copytree(box.prefix, box.base / "prefix", symlinks=True) / "bin/aasm"
    next((box.base / "prefix").rglob("aa-proxy-tls")).unlink()
    flags = ["--allow-host", "*.test", "--allow-http", "GET svc.test/a"]
    assert "network.http" in box.refusal(*flags)
    script = f"curl -s {api.url}/b; curl -s https://other.test:{api.port}/c"
    box.sh(script, flags=[*flags, "--allow-degraded", "network_egress"])
    assert [request.path for request in api.requests] == ["/c"]


@pytest.mark.parametrize(
    "broader, narrower, common",
    [
        ("*.blob.test", "results*.blob.test", ["results*.blob.test"]),
        ("res*.blob.test", "results*.blob.test:443", ["results*.blob.test:443"]),
        ("results*.blob.test", "*.test", ["results*.blob.test"]),
        ("results*.blob.test", "results7.blob.test", ["results7.blob.test"]),
        ("results*.blob.test", "*-eu.blob.test", ["results*-eu.blob.test"]),
        ("results*.blob.test", "other*.blob.test", []),
        ("results*.blob.test", "*.results7.blob.test", []),
        ("ab*ba.blob.test", "aba.blob.test", []),
    ],
)
def test_a_wildcard_within_a_label_between_tiers(box, broader, narrower, common):
    texts = [f'network: {{allowlist: ["{entry}"]}}' for entry in (broader, narrower)]
    assert values(box, "allowlist", *tiers(box, *texts)) == common


def test_a_wildcard_within_a_label_allows_and_denies_only_its_names(box, lab):
    names = ["results7", "results", "results-no", "other", "x.results7", "results7.x"]
    lab.records |= {f"{name}.blob.test": [FAR] for name in names}
    port = lab.serve(web).port
    policy = tiers(box, 'network: {allowlist: ["Results*.blob.test"], denylist: ["*-no.blob.test"]}')
    script = f"for n in {' '.join(names)}; do curl -sfo /dev/null http://$n.blob.test:{port} && echo $n; done"
    assert box.sh(script, flags=policy).stdout.split() == ["results7", "results"]
