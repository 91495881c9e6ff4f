apiVersion: agent-assembly/v1
kind: Policy
metadata:
  name: npm
  description: Reach the public npm registry, as npm, pnpm and Yarn do.
spec:
  network:
    allowlist:
      - registry.npmjs.org:443
      - registry.yarnpkg.com:443
      # Yarn itself, for Corepack and `yarn set version`.
      - repo.yarnpkg.com:443
      - classic.yarnpkg.com:443
