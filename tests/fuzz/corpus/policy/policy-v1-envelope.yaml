# Every key that shapes the boundary, in envelope form. Later releases must go on accepting this file as it is.
apiVersion: agent-assembly/v1
kind: Policy
metadata:
  name: every-boundary-key
  version: "1.0.0"
  description: >
    Folded text,
    over two lines.
spec:
  include: [workspace]
  filesystem:
    baseline: system
    cache: none
    git_identity: user
    read: {allow: ["${WORKDIR}", "~/.nvm", /usr/share/dict/], deny: ["${WORKDIR}/.env"]}
    write: {allow: ["${HOME}/out"], deny: [], protect: ["${WORKDIR}/Makefile"]}
  network:
    allowlist: [example.test, "*.cdn.test", "db.test:5432", "10.20.0.0/16:5432", "[2001:db8::1]:443"]
    denylist: [private.cdn.test]
    hosts: {db.test: 10.20.0.7}
    host_ports: [6379]
    publish: [3000, "8080:80"]
    ceilings:
      max_concurrent_connections: 256
      max_connections_total: 10000
      max_egress_bytes: 1G
      max_connections_per_second: 50
  egress: {posture: broker_required}
  ipc: {unix_sockets: [/run/user/1000/ssh-agent.sock]}
  environment: {allow: [CI, "npm_config_*"], set: {TZ: UTC}}
  credentials:
    posture: not_required
    brokered:
      - {env: API_KEY, hosts: [api.example.test], header: X-Token}
  resources:
    max_memory_bytes: 2GiB
    max_pids: 512
    max_open_files: 1024
    max_file_size_bytes: 512M
    max_cpu_seconds: 90s
    max_wall_clock_seconds: 1h30m
    max_cpus: 1.5
    max_tmp_bytes: 1073741824
  syscalls: {allow: [read, write, openat, fchmodat2], deny: [ptrace]}
  capabilities:
    allow: [file_read, file_write, network_outbound, terminal_exec, mcp_tool:git]
    deny: [file_delete, network_inbound]
  isolation:
    boundaries: [shared_host_kernel, guest_kernel]
    allow_degraded: [resource]
    evidence_minimum: {failure_posture: fail_closed, support: partial}
  authority:
    leases:
      - domain: filesystem_read
        scope: [/srv/data]
        reason: nightly export
        ttl_seconds: 600
        delegable: false
        issuer: ops
        policy_rule: export
        approval_ref: none
        max_count: 3
