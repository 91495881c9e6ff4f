{{- if and .Values.job.enabled .Values.receipts.persist (not .Values.receipts.existingClaim) }}
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: {{ include "aasm.claim" . }}
  labels: {{ include "aasm.labels" (list . "receipts") }}
  annotations: {helm.sh/resource-policy: keep}
spec:
  accessModes:
    - {{ .Values.receipts.accessMode | default (ternary "ReadWriteMany" "ReadWriteOnce" (gt (int .Values.job.parallelism) 1)) }}
  {{- with .Values.receipts.storageClassName }}
  storageClassName: {{ toJson . }}
  {{- end }}
  resources:
    requests: {storage: {{ toJson .Values.receipts.size }}}
{{- end }}
