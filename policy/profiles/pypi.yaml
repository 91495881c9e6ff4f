apiVersion: agent-assembly/v1
kind: Policy
metadata:
  name: pypi
  description: Download from the Python Package Index.
spec:
  network:
    http:
      - {host: "pypi.org:443", methods: [GET]}
      - {host: "files.pythonhosted.org:443", methods: [GET]}
