# Verifies and counts the receipts on a claim. The result is its log, and it fails if one is damaged or unfinished.
apiVersion: v1
kind: Pod
metadata:
  name: aasm-summary
spec:
  restartPolicy: Never
  automountServiceAccountToken: false
  securityContext:
    runAsNonRoot: true
    runAsUser: 65532
    seccompProfile: {type: RuntimeDefault}
  containers:
    - name: summary
      image: localhost/aasm:dev
      command: [/bin/aasm, receipt, summary, /receipts]
      resources:
        requests: {cpu: 100m, memory: 32Mi}
        limits: {cpu: "1", memory: 512Mi}
      securityContext:
        allowPrivilegeEscalation: false
        readOnlyRootFilesystem: true
        capabilities: {drop: [ALL]}
      volumeMounts:
        - {name: receipts, mountPath: /receipts, readOnly: true}
  volumes:
    - {name: receipts, persistentVolumeClaim: {claimName: aasm-receipts}}
