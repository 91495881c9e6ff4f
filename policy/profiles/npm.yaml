apiVersion: agent-assembly/v1
kind: Policy
metadata:
  name: npm
  description: Install and audit from the public npm registry, as npm, pnpm and Yarn do.
spec:
  network:
    http:
      - {host: "registry.npmjs.org:443", methods: [GET]}
      - {host: "registry.yarnpkg.com:443", methods: [GET]}
      # Yarn itself, for Corepack and `yarn set version`.
      - {host: "repo.yarnpkg.com:443", methods: [GET]}
      - {host: "classic.yarnpkg.com:443", methods: [GET]}
      - host: registry.npmjs.org:443
        methods: [POST]
        paths: &audits
          - /-/npm/v1/security/advisories/bulk
          - /-/npm/v1/security/audits
          - /-/npm/v1/security/audits/quick
      - {host: "registry.yarnpkg.com:443", methods: [POST], paths: *audits}
