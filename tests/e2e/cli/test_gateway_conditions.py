"""The gateway's keys, against verdicts recorded from `aasm policy validate` of Agent Assembly 0.0.1rc7."""

import json

import pytest

VARIABLES = """
    tool path url method command governance_level agent.depth agent.risk_tier team.active_agents
    team.budget_remaining child.tool child.risk_tier parent.risk_tier source.team_id target.team_id
    target.channel_id agent.age team.parallel_agents agent.parent_agent_id agent.team_id agent.children_count
    agent.is_root agent.is_leaf
""".split()
ACCEPTED = [f"{name} == 1" for name in VARIABLES] + [
    'true',
    'false',
    'args.a.b == 1',
    'args.. == 1',
    'tool_result contains "a"',
    'tool_result.a == 1',
    'governance_level >= L0',
    'governance_level >= L1',
    'governance_level >= L2',
    'governance_level >= L3',
    'governance_level >= "L2"',
    'governance_level >= "L4x"',
    'governance_level >= 4',
    'path contains "/LL4/"',
    'path contains "L4_"',
    'path contains "L4é"',
    'agent.risk_tier >= Low',
    'agent.risk_tier >= Medium',
    'agent.risk_tier >= High',
    'agent.risk_tier >= Critical',
    'agent.age > "24h"',
    'agent.age > 86400',
    'agent.age > -1',
    'agent.age > +1',
    'agent.age > 1.5',
    'agent.age > .5',
    'agent.age > 5.',
    'agent.age > 1e3',
    'agent.age > 1E-3',
    'agent.age > inf',
    'agent.age > -inf',
    'agent.age > Infinity',
    'agent.age > NaN',
    'agent.age > nan(1)',
    'agent.age > 1e999',
    'tool in ["a", "b"]',
    'tool not_in [a, b]',
    'tool in [a',
    'path == "a',
    'path == "a\\',
    'path == "a\\" b"',
    "path == '1'",
    'tool == "a" && path == "b"',
    '(tool == "a") OR (url == "b")',
    'tool = "a"',
    'path',
    'path ==',
    'AND',
    '==',
    'agent.is_root == true',
    'path == "é"',
    'path ≥ 1',
    'path\xa0== 1',
    'path == 1 😀',
    'path == 1\nOR url == 2',
]
REFUSED = [
    'always',
    'x',
    'True',
    'pth == "a"',
    'Path == "a"',
    'args == 1',
    'args. == 1',
    'tool_result. == 1',
    'tool_results == 1',
    'governance_level >= L4',
    'governance_level >= L10',
    'governance_level >= L01',
    'governance_level >= L',
    'governance_level >= LX',
    'governance_level >= l2',
    'governance_level >= L2Enforce',
    'governance_level >= "L4"',
    'path contains "/URL4/"',
    'path contains "L4€"',
    'args.L7 == 1',
    'tool in ["L9"]',
    'agent.risk_tier >= high',
    'agent.risk_tier >= Severe',
    'agent.age > 24h',
    'agent.age > 30m',
    'agent.age > .',
    'agent.age > -',
    'agent.age > 1e+3',
    'agent.age > 1e',
    'agent.age > 0x10',
    'agent.age > 1_000',
    'agent.age > --1',
    'agent.age > 1.2.3',
    'tool in ["a]", "b"]',
    'tool in ["a]b"]',
    'path == "a\\\\" b',
    "path == 'a'",
    'path == /etc',
    'path ends_with "a"',
    'path matches "a"',
    'tool == "a" and path == "b"',
    'NOT agent.is_root',
    'é == 1',
    'path == “a”',
    'pathé == 1',
    ' ',
    '',
]
# For each template, the values that it accepts and those that it refuses.
OTHERS = {
    "spec: {tools: {t: {requires_approval_if: %s}}}": ('"true" "7"', "true 7"),
    "tools: {t: {requires_approval_if: %s}}": ("true 7", "x"),
    "tools: {t: {limit_per_hour: %s}}": ("0 0x10 0o7 0b1 +5 4294967295", '"5" 007 -1 1.0 1e3 4294967296'),
    "budget: {daily_limit_usd: %s}": ("0.01 1e9 .5 .inf 0x10", '0 "5" 007 0x1p3 inf'),
    "budget: {window: %s}": ("1h30m 2weeks 500ms 1.5h 1M 10min", "90 0s 1H -1h 1h30 1.h 1fortnight"),
    "budget: {timezone: %s}": ("UTC Japan EST5EDT Etc/GMT+8 Asia/Taipei", "PST CEST GMT+8 Etc/GMT+13"),
    "scope: 'agent:%s'": (
        "123e4567e89b12d3a456426614174000 {123e4567-e89b-12d3-a456-426614174000}",
        "7 123e-4567e89b12d3a456426614174000",
    ),
    "data: {sensitive_patterns: ['%s']}": (
        r"\d{3} a} (?i)a (?P<n>a) \p{L} [[:alpha:]] []a] [\w-] \x41 a++",
        r"a{2,1} a{,3} (?=a) (?<!a)b (a)\1 \Z \x4 [z-a] [[a] [\w-.] a|*b (?>a)",
    ),
}


def with_condition(condition):
    return "tools: {t: {allow: true, requires_approval_if: %s}}" % json.dumps(condition, ensure_ascii=False)


def faults(box, text):
    result = json.loads(box.bare(box.aasm, "policy", "validate", "--json", box.policy(text)).stdout)
    assert result["valid"] == (not result["errors"])
    return result["errors"]


def test_conditions_get_the_recorded_verdicts(box):
    assert [each for each in ACCEPTED + REFUSED if faults(box, with_condition(each))] == REFUSED


@pytest.mark.parametrize("template", OTHERS)
def test_other_values_get_the_recorded_verdicts(box, template):
    accepted, refused = (values.split() for values in OTHERS[template])
    assert [each for each in accepted + refused if faults(box, template % each)] == refused


@pytest.mark.parametrize(
    "condition, cure",
    [
        ('url == "a" OR agent.dept > 1', 'unknown variable "agent.dept"; did you mean "agent.depth"?'),
        ("governance_level >= L4", 'unknown governance level "L4"; write L0, L1, L2 or L3'),
        ("governance_level >= L2Enforce", "write L0, L1, L2 or L3"),
        ("agent.risk_tier >= Severe", "write Low, Medium, High or Critical"),
        ("always", 'write "true"'),
        ('tool == "a" and url == "b"', "write AND"),
        ("path contains 'etc'", "double quotes"),
        ('path ends_with "a"', "the operators are"),
        ("agent.age > 24h", "in seconds"),
    ],
)
def test_a_fault_names_the_place_and_the_cure(box, condition, cure):
    (fault,) = faults(box, with_condition(condition))
    assert "policy.yaml:1:48: tools.t.requires_approval_if: " in fault and cure in fault


def test_a_long_condition_is_read_to_its_end_and_quoted_briefly(box):
    (fault,) = faults(box, with_condition("url == 1 OR " * 50000 + "z" * 100000))
    assert 'unknown variable "zzz' in fault and len(fault) < 500


@pytest.mark.parametrize("condition, warnings", [("pth == 1", 1), ("path == 1", 0)])
def test_a_run_warns_and_launches(box, condition, warnings):
    result = box.sh("echo ran", flags=["--policy", box.policy(with_condition(condition))])
    assert (result.returncode, result.stdout) == (0, "ran\n")
    assert result.stderr.count('unknown variable "pth"; did you mean "path"?') == warnings
