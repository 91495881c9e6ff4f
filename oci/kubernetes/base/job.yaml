apiVersion: batch/v1
kind: Job
metadata:
  name: sandboxed
spec:
  backoffLimit: 0
  template:
    metadata:
      labels: {app.kubernetes.io/name: aasm, app.kubernetes.io/component: job, app.kubernetes.io/instance: sandboxed}
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        # Otherwise each pod's start would change the mode of every receipt on the volume.
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      initContainers:
        - name: install
          image: aasm
          args: [--install-to, /aasm]
          resources:
            requests: {cpu: 10m, memory: 16Mi}
            limits: {cpu: 500m, memory: 128Mi}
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
          command: [/bin/aa-proxy, --allow-user=any, --keep-state, --policy, /etc/policy/policy.yaml]
          env:
            - {name: AASM_STATE_DIR, value: /proxy/state}
          startupProbe:
            exec: {command: [/bin/aa-proxy, --probe]}
            periodSeconds: 1
            timeoutSeconds: 5
            failureThreshold: 30
          readinessProbe:
            exec: {command: [/bin/aa-proxy, --probe]}
            timeoutSeconds: 5
          terminationMessagePolicy: FallbackToLogsOnError
          resources:
            requests: {cpu: 50m, memory: 32Mi}
            limits: {cpu: "1", memory: 256Mi}
          securityContext: *restricted
          volumeMounts:
            - {name: policy, mountPath: /etc/policy, readOnly: true}
            - {name: proxy, mountPath: /proxy}
            - {name: secrets, mountPath: /etc/secrets, readOnly: true}
      containers:
        - name: job
          image: workload
          command:
            - /aasm/bin/aasm-run
            - --policy=/etc/policy/policy.yaml
            - --isolation-backend=aasm-native
            - --proxy=127.0.0.1:8899
            - --deny=/receipts
            - --summary=/dev/termination-log
            - --
          args: [echo, replace this command]
          workingDir: /work
          env:
            - {name: AASM_STATE_DIR, value: /receipts/state}
            - {name: POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
            - {name: POD_UID, valueFrom: {fieldRef: {fieldPath: metadata.uid}}}
          resources:
            requests: {cpu: 250m, memory: 256Mi}
            limits: {cpu: "2", memory: 2Gi}
          securityContext: *restricted
          volumeMounts:
            - {name: aasm, mountPath: /aasm, readOnly: true}
            - {name: policy, mountPath: /etc/policy, readOnly: true}
            - {name: work, mountPath: /work}
            - {name: tmp, mountPath: /tmp}
            # No other pod's receipts are in this container.
            - {name: receipts, mountPath: /receipts, subPathExpr: $(POD_NAME)_$(POD_UID)}
      volumes:
        - {name: aasm, emptyDir: {}}
        - {name: work, emptyDir: {}}
        - {name: tmp, emptyDir: {}}
        # The CA's key and the secrets' earlier values. Only the sidecar mounts it.
        - {name: proxy, emptyDir: {medium: Memory, sizeLimit: 16Mi}}
        - {name: receipts, persistentVolumeClaim: {claimName: aasm-receipts}}
        - {name: policy, configMap: {name: aasm-policy}}
        - {name: secrets, secret: {secretName: aasm-secrets, optional: true, defaultMode: 0440}}
