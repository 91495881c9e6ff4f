$schema: policy.schema.json
x-paths: &paths {allow: [&data $HOME/data], deny: [$WORKDIR/.env]}
filesystem:
  read: *paths
  write: {<<: [*paths, {protect: [*data]}], allow: [$WORKDIR]}
network:
  allowlist: [example.test:443]
  host_ports: [5432]
resources: {max_memory_bytes: 512M, max_cpus: 1.5}
