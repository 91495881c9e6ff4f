apiVersion: agent-assembly/v1
kind: Policy
metadata:
  name: go
  description: Download from Go's module proxy and checksum database.
spec:
  network:
    http:
      - {host: "proxy.golang.org:443", methods: [GET]}
      - {host: "sum.golang.org:443", methods: [GET]}
      # Where the proxy sends requests for toolchains and large modules.
      - {host: "dl.google.com:443", methods: [GET]}
      - {host: "storage.googleapis.com:443", methods: [GET]}
