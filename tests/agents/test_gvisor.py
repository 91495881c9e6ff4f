"""The makers' own agents, behind gVisor."""

import pytest

from harness import GVISOR, SECRET, on_backends, succeeded
from mocks import DONE
from test_agents import AGENTS, check_edit_and_key, prepare
from test_sign_in import ARGUMENTS, Agent


@on_backends(GVISOR)
@pytest.mark.parametrize("name", AGENTS)
def test_an_agent_edits_tests_and_commits_with_its_key_outside(box, lab, agents, name):
    api, command = prepare(box, lab, agents, name)
    box.write("test_notes.py", "def test_notes():\n    assert 'edited' in open('notes.txt').read()\n")
    api.commands += ["uname -r; python3 -m pytest -q && git add notes.txt && git commit -qm 'By the agent'"]
    assert DONE in succeeded(box.bare(*command, name, *AGENTS[name][3]))
    check_edit_and_key(box, api)
    assert "4.4.0" in api.results[2] and "1 passed" in api.results[2] and not api.got(SECRET)
    assert box.host("git log --format=%s") == "By the agent\n"


@on_backends(GVISOR)
@pytest.mark.parametrize("name", ARGUMENTS)
def test_an_agent_signs_in_and_refreshes_its_login(box, lab, agents, name):
    agent = Agent(box, lab, agents, name)
    agent.maker.lifetime = 1
    agent.sign_in("alice")
    agent.maker.lifetime, before = 28800, agent.maker.refreshes()
    assert DONE in succeeded(agent.run(*ARGUMENTS[name], input=""))
    assert agent.maker.refreshes() > before
