{{- if .Values.node.enabled }}
{{- $node := .Values.node }}
apiVersion: node.k8s.io/v1
kind: RuntimeClass
metadata:
  name: {{ toJson $node.runtimeClassName }}
  labels: {{ include "aasm.labels" (list . "node") }}
handler: aasm
scheduling:
  nodeSelector: {{ toJson $node.nodeSelector }}
  tolerations: {{ toJson $node.tolerations }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}-node-policies
  labels: {{ include "aasm.labels" (list . "node") }}
data:
  {{- range $name, $policy := $node.policies }}
  {{ $name }}.yaml: {{ toJson $policy }}
  {{- end }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ .Release.Name }}-node
  labels: {{ include "aasm.labels" (list . "node") }}
spec:
  podSelector:
    matchLabels: {{ include "aasm.labels" (list . "node") }}
  policyTypes: [Ingress, Egress]
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: {{ .Release.Name }}-node
  labels: {{ include "aasm.labels" (list . "node") }}
spec:
  selector:
    matchLabels: {{ include "aasm.labels" (list . "node") }}
  template:
    metadata:
      labels: {{ include "aasm.labels" (list . "node") }}
    spec:
      automountServiceAccountToken: false
      imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
      nodeSelector: {{ toJson $node.nodeSelector }}
      tolerations: {{ toJson $node.tolerations }}
      # Root owns both directories, so it needs no capability.
      securityContext:
        runAsUser: 0
        runAsGroup: 0
        seccompProfile: {type: RuntimeDefault}
      initContainers:
        - name: install
          image: {{ toJson .Values.image }}
          imagePullPolicy: {{ .Values.imagePullPolicy }}
          command: [/bin/aasm-run, --install-node, /host/aasm]
          terminationMessagePolicy: FallbackToLogsOnError
          resources: {{ toJson .Values.installer.resources }}
          securityContext: {{ include "aasm.restricted" . }}
          volumeMounts:
            - {name: programs, mountPath: /host/aasm}
      containers:
        - name: policies
          image: {{ toJson .Values.image }}
          imagePullPolicy: {{ .Values.imagePullPolicy }}
          command: [/bin/aasm-run, --install-policies, /policies, /host/policies, --watch]
          terminationMessagePolicy: FallbackToLogsOnError
          resources: {{ toJson .Values.installer.resources }}
          securityContext: {{ include "aasm.restricted" . }}
          volumeMounts:
            - {name: config, mountPath: /policies, readOnly: true}
            - {name: policies, mountPath: /host/policies}
      volumes:
        - {name: programs, hostPath: {path: {{ toJson $node.directory }}, type: DirectoryOrCreate}}
        - {name: policies, hostPath: {path: /etc/aasm/oci, type: DirectoryOrCreate}}
        - {name: config, configMap: {name: {{ .Release.Name }}-node-policies}}
{{- end }}
