"""Fails the launcher's system calls, one in each run."""

import concurrent.futures
import itertools

import pytest

from harness import REFUSED, succeeded

BATCH = 16


def steps_of(box, *tables):
    rows = (line.split("\t") for line in succeeded(box.bare(box.prefix / "helpers/list_steps")).splitlines())
    return {name for table, name in rows if table in tables}


def fail_each_call(run, processes, enough=lambda messages: False):
    """`run(process, index)` fails that call. Each run has to refuse, or to print what a run with no fault prints.

    Returns the refusals' messages.
    """
    reference = run(1, 0)
    if reference.returncode == 77:
        pytest.skip("the fault injector supports only x86_64")
    assert succeeded(reference).endswith("described\n")
    messages = ""
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        for process in processes:
            for start in itertools.count(1, BATCH):
                results = pool.map(lambda index: run(process, index), range(start, start + BATCH))
                failed = [result for result in results if result.stdout.startswith("failed ")]
                for result in failed:
                    call, _, output = result.stdout.partition("\n")
                    # Once the program runs, a failure in init ends the sandbox, which cuts the output short.
                    assert reference.stdout.startswith(output), call
                    assert output == reference.stdout or result.returncode in (REFUSED, 126, 137), call
                    messages += result.stderr if result.returncode == REFUSED and not output else ""
                if not failed or enough(messages):
                    break
    return messages
