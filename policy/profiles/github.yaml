apiVersion: agent-assembly/v1
kind: Policy
metadata:
  name: github
  description: Reach GitHub's git, API and downloads.
spec:
  network:
    allowlist:
      - github.com:443
      - github.com:22
      - ssh.github.com:443
      - api.github.com:443
      - codeload.github.com:443
      - uploads.github.com:443
      - lfs.github.com:443
      - "*.githubusercontent.com:443"
      # Where Git LFS keeps objects.
      - github-cloud.s3.amazonaws.com:443
