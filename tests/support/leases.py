"""Policies with leases."""

import functools
import json
import math
import time

READ, WRITE, EGRESS, NAMES = "filesystem_read", "filesystem_write", "network_egress", "name_resolution"
STRETCHES = (1, 3, 8)


def lease(domain, scope="whole", ttl=None, **more):
    return {"domain": domain, "scope": scope, "reason": "a test", "ttl_seconds": ttl, **more}


def leased(box, *leases, name="policy.yaml", files=True, **keys):
    """The flag for a policy with these leases, and with ones for the project unless they are among them."""
    stated = {entry["domain"] for entry in leases}
    usual = [lease(domain, ["${PROJECT}"]) for domain in (READ, WRITE) if files and domain not in stated]
    return ["--policy", box.policy(json.dumps({**keys, "authority": {"leases": [*leases, *usual]}}), name)]


class Term:
    """A lease's time runs from the launch, so on a busy machine it can be over before a test has made its start."""

    def begin(self, stretch):
        self.stretch, self.begun, self.shortest, self.was_in_time = stretch, time.monotonic(), math.inf, False

    def __call__(self, seconds):
        """The ttl for a lease that is to lapse."""
        self.shortest = min(self.shortest, seconds * self.stretch)
        return seconds * self.stretch

    def ready(self):
        """What is left of the test does not depend on time. SIGTERM can come a tenth before the lapse."""
        self.was_in_time = time.monotonic() - self.begun < 0.8 * self.shortest


def lapsing(test):
    """Repeats a test with longer leases if it fails, unless it had got to `term.ready()` in time."""

    @functools.wraps(test)
    def repeated(box, term, **fixtures):
        enter = box.enter
        for stretch in STRETCHES:
            term.begin(stretch)
            try:
                return test(box=box, term=term, **fixtures)
            except Exception:
                if term.was_in_time or stretch == STRETCHES[-1]:
                    raise
            for process in box.started:
                process.kill()
                process.wait()
            box.enter = enter
            if "lab" in fixtures:
                fixtures["lab"].reset()

    return repeated
