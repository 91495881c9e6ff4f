apiVersion: agent-assembly/v1
kind: Policy
metadata:
  name: pypi
  description: Reach the Python Package Index.
spec:
  network:
    allowlist:
      - pypi.org:443
      - files.pythonhosted.org:443
