"""In a container, a connect fails if the port is closed or denied."""

import errno

import pytest

from containers import share_the_hosts_network
from lab import FAR, FAR_OTHER, sink

pytestmark = pytest.mark.static


@pytest.mark.parametrize("network", ["veth", "mediated"])
def test_connect_succeeds_only_where_a_server_answers(oci, lab, network):
    served, denied = lab.serve(sink), lab.serve(sink, FAR_OTHER)
    if network == "mediated":
        share_the_hosts_network(oci)
    oci.policy(f"network: {{allowlist: [{FAR}]}}")
    targets = [(FAR, served.port), (FAR, 1), (FAR_OTHER, denied.port)]
    result = oci.sh("; ".join(f"probe tcp {host} {port} >/dev/null 2>&1; echo $?" for host, port in targets))
    assert list(map(int, result.stdout.split())) == [0, errno.ECONNREFUSED, errno.ECONNREFUSED]
    assert (served.settled(), denied.connections) == (b"probe", 0)
