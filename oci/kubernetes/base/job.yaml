apiVersion: batch/v1
kind: Job
metadata:
  name: sandboxed
spec:
  backoffLimit: 0
  template:
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      initContainers:
        - name: install
          image: aasm
          args: [--install-to, /aasm]
          securityContext: &restricted
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: aasm, mountPath: /aasm}
        # A native sidecar. It listens on loopback, which the kubelet cannot reach, so its probes are commands.
        - name: proxy
          image: aasm
          restartPolicy: Always
          # Only the pod is on that loopback, and its containers may run as different users.
          command: [/bin/aa-proxy, --allow-user=any, --policy, /etc/policy/policy.yaml]
          startupProbe:
            exec: {command: [/bin/aa-proxy, --probe]}
            periodSeconds: 1
            timeoutSeconds: 5
            failureThreshold: 30
          readinessProbe:
            exec: {command: [/bin/aa-proxy, --probe]}
            timeoutSeconds: 5
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext: *restricted
          volumeMounts:
            - {name: policy, mountPath: /etc/policy, readOnly: true}
            - {name: secrets, mountPath: /etc/secrets, readOnly: true}
      containers:
        - name: job
          image: workload
          command:
            - /aasm/bin/aasm-run
            - --policy=/etc/policy/policy.yaml
            - --isolation-backend=aasm-native
            - --proxy=127.0.0.1:8899
            - --summary=/dev/termination-log
            - --
          args: [echo, replace this command]
          workingDir: /work
          env:
            - {name: AASM_STATE_DIR, value: /tmp/receipts}
          securityContext: *restricted
          volumeMounts:
            - {name: aasm, mountPath: /aasm, readOnly: true}
            - {name: policy, mountPath: /etc/policy, readOnly: true}
            - {name: work, mountPath: /work}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: aasm, emptyDir: {}}
        - {name: work, emptyDir: {}}
        - {name: tmp, emptyDir: {}}
        - {name: policy, configMap: {name: aasm-policy}}
        - {name: secrets, secret: {secretName: aasm-secrets, optional: true, defaultMode: 0440}}
