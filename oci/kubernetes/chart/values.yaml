# From `make image`.
image: localhost/aasm:dev
imagePullPolicy: IfNotPresent
imagePullSecrets: []

# A Job whose command runs under aasm. It passes Pod Security "restricted".
job:
  enabled: true
  image: docker.io/library/busybox:1.37
  command: [echo, replace this command]
  # The job takes its files and environment from here, and the sidecar its hosts and secrets.
  # It is text, so that yours replaces it and is not merged with it: --set-file job.policy=policy.yaml
  policy: |
    filesystem:
      read:
        allow: [/proc]
      write:
        allow: [/work, /dev/shm]
    environment:
      allow: [JOB_COMPLETION_INDEX]
    network:
      allowlist: []
  # A Secret of yours. Only the sidecar mounts it, at /etc/secrets.
  secretName: ""
  # The policy has to allow these names too.
  env: []
  # More than one makes an Indexed Job.
  completions: 1
  parallelism: 1
  # The user, the group and the fsGroup.
  user: 65532
  resources:
    requests: {cpu: 250m, memory: 256Mi}
    limits: {cpu: "2", memory: 2Gi}
  nodeSelector: {}
  tolerations: []

proxy:
  resources:
    requests: {cpu: 50m, memory: 32Mi}
    limits: {cpu: "1", memory: 256Mi}

# For the containers that copy aasm and the policies.
installer:
  resources:
    requests: {cpu: 10m, memory: 16Mi}
    limits: {cpu: 500m, memory: 128Mi}

# The claim that keeps the Job's receipts. `helm uninstall` leaves it.
receipts:
  # With false, they go with the pod.
  persist: true
  existingClaim: ""
  storageClassName: ""
  size: 1Gi
  # By default ReadWriteOnce, or ReadWriteMany if job.parallelism is more than one.
  accessMode: ""

# Around the Job's pods. Nothing comes in. The sidecar's allowlist narrows what goes out to names.
networkPolicy:
  enabled: true
  egress:
    - to:
        - namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: kube-system}}
          podSelector: {matchLabels: {k8s-app: kube-dns}}
      ports: [{protocol: UDP, port: 53}, {protocol: TCP, port: 53}]
    - to:
        - ipBlock: {cidr: 0.0.0.0/0, except: [10.0.0.0/8, 100.64.0.0/10, 169.254.0.0/16, 172.16.0.0/12, 192.168.0.0/16]}
        - ipBlock: {cidr: "2000::/3"}
      ports: [{protocol: TCP, port: 443}]
  extraEgress: []

# A DaemonSet that installs aasm-oci, and its RuntimeClass. It writes to the node, so its namespace has to allow hostPath.
node:
  enabled: false
  directory: /opt/aasm
  runtimeClassName: aasm
  # Label a node once its containerd has the runtime. Pods of the RuntimeClass go only to these.
  nodeSelector: {io.aasm/runtime: "true"}
  tolerations: []
  # Each becomes /etc/aasm/oci/NAME.yaml, which a pod chooses by the annotation io.aasm.policy.
  policies:
    default: |
      filesystem:
        read:
          allow: [/, /proc]
        write:
          allow: [/tmp, /var/tmp, /var/cache, /var/log]
      environment:
        allow: ["*"]
