# For nodes whose containerd has aasm-oci as the runtime "aasm". The pod needs no init container and no sidecar.
apiVersion: node.k8s.io/v1
kind: RuntimeClass
metadata:
  name: aasm
handler: aasm
---
apiVersion: v1
kind: Pod
metadata:
  name: confined
  annotations:
    io.aasm.policy: default
spec:
  runtimeClassName: aasm
  restartPolicy: Never
  securityContext:
    runAsNonRoot: true
    runAsUser: 65532
    seccompProfile: {type: RuntimeDefault}
  containers:
    - name: job
      image: docker.io/library/busybox:1.37
      command: [echo, confined]
      securityContext:
        allowPrivilegeEscalation: false
        capabilities: {drop: [ALL]}
