{{- if .Values.job.enabled }}
{{- $job := .Values.job }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}-policy
  labels: {{ include "aasm.labels" (list . "job") }}
data:
  policy.yaml: {{ toJson $job.policy }}
---
apiVersion: batch/v1
kind: Job
metadata:
  # A Job's pod cannot be changed, so each upgrade runs a new one.
  name: {{ .Release.Name }}-{{ .Release.Revision }}
  labels: {{ include "aasm.labels" (list . "job") }}
spec:
  {{- if gt (int $job.completions) 1 }}
  completionMode: Indexed
  completions: {{ int $job.completions }}
  parallelism: {{ int $job.parallelism }}
  backoffLimitPerIndex: 0
  {{- else }}
  backoffLimit: 0
  {{- end }}
  template:
    metadata:
      labels: {{ include "aasm.labels" (list . "job") }}
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      {{- with .Values.imagePullSecrets }}
      imagePullSecrets: {{ toJson . }}
      {{- end }}
      {{- with $job.nodeSelector }}
      nodeSelector: {{ toJson . }}
      {{- end }}
      {{- with $job.tolerations }}
      tolerations: {{ toJson . }}
      {{- end }}
      securityContext:
        runAsNonRoot: true
        runAsUser: {{ int $job.user }}
        runAsGroup: {{ int $job.user }}
        fsGroup: {{ int $job.user }}
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      initContainers:
        - name: install
          image: {{ toJson .Values.image }}
          imagePullPolicy: {{ .Values.imagePullPolicy }}
          args: [--install-to, /aasm]
          resources: {{ toJson .Values.installer.resources }}
          securityContext: {{ include "aasm.restricted" . }}
          volumeMounts:
            - {name: aasm, mountPath: /aasm}
        - name: proxy
          image: {{ toJson .Values.image }}
          imagePullPolicy: {{ .Values.imagePullPolicy }}
          restartPolicy: Always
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
          resources: {{ toJson .Values.proxy.resources }}
          securityContext: {{ include "aasm.restricted" . }}
          volumeMounts:
            - {name: policy, mountPath: /etc/policy, readOnly: true}
            - {name: proxy, mountPath: /proxy}
            {{- if $job.secretName }}
            - {name: secrets, mountPath: /etc/secrets, readOnly: true}
            {{- end }}
      containers:
        - name: job
          image: {{ toJson $job.image }}
          command:
            - /aasm/bin/aasm-run
            - --policy=/etc/policy/policy.yaml
            - --isolation-backend=aasm-native
            - --proxy=127.0.0.1:8899
            - --deny=/receipts
            - --summary=/dev/termination-log
            - --
          args: {{ toJson $job.command }}
          workingDir: /work
          env:
            {{- range $job.env }}
            - {{ toJson . }}
            {{- end }}
            - {name: AASM_STATE_DIR, value: /receipts/state}
            - {name: POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
            - {name: POD_UID, valueFrom: {fieldRef: {fieldPath: metadata.uid}}}
          resources: {{ toJson $job.resources }}
          securityContext: {{ include "aasm.restricted" . }}
          volumeMounts:
            - {name: aasm, mountPath: /aasm, readOnly: true}
            - {name: policy, mountPath: /etc/policy, readOnly: true}
            - {name: work, mountPath: /work}
            - {name: tmp, mountPath: /tmp}
            - {name: receipts, mountPath: /receipts, subPathExpr: $(POD_NAME)_$(POD_UID)}
      volumes:
        - {name: aasm, emptyDir: {}}
        - {name: work, emptyDir: {}}
        - {name: tmp, emptyDir: {}}
        - {name: proxy, emptyDir: {medium: Memory, sizeLimit: 16Mi}}
        {{- if .Values.receipts.persist }}
        - {name: receipts, persistentVolumeClaim: {claimName: {{ include "aasm.claim" . | toJson }}}}
        {{- else }}
        - {name: receipts, emptyDir: {}}
        {{- end }}
        - {name: policy, configMap: {name: {{ .Release.Name }}-policy}}
        {{- with $job.secretName }}
        - {name: secrets, secret: {secretName: {{ toJson . }}, defaultMode: 0440}}
        {{- end }}
{{- end }}
