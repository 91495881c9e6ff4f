{{- if and .Values.job.enabled .Values.networkPolicy.enabled }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ toJson .Release.Name }}
  labels: {{ include "aasm.labels" (list . "job") }}
spec:
  podSelector:
    matchLabels: {{ include "aasm.labels" (list . "job") }}
  policyTypes: [Ingress, Egress]
  egress: {{ concat .Values.networkPolicy.egress .Values.networkPolicy.extraEgress | toJson }}
{{- end }}
