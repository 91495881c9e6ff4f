apiVersion: agent-assembly/v1
kind: Policy
metadata:
  name: go
  description: Reach Go's module proxy and checksum database.
spec:
  network:
    allowlist:
      - proxy.golang.org:443
      - sum.golang.org:443
      # Where the proxy sends requests for toolchains and large modules.
      - dl.google.com:443
      - storage.googleapis.com:443
