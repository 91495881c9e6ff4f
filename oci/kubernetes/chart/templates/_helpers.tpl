{{/* Takes a list of the root context and the component. */}}
{{- define "aasm.labels" -}}
{{- dict "app.kubernetes.io/name" "aasm" "app.kubernetes.io/instance" (first .).Release.Name "app.kubernetes.io/component" (last .) | toJson -}}
{{- end -}}

{{- define "aasm.restricted" -}}
{allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
{{- end -}}

{{- define "aasm.claim" -}}
{{- .Values.receipts.existingClaim | default (printf "%s-receipts" .Release.Name) -}}
{{- end -}}
