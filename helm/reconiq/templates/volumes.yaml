{{- $needed := dict "spool" (not .Values.spool.s3.url) "models" .Values.models.enabled "postgresql" (not .Values.postgresql.url) }}
{{- range $name, $isNeeded := $needed }}
{{- with (get $.Values $name).volume }}
{{- if and $isNeeded (not .existingClaim) }}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  {{- include "reconiq.metadata" (list $ $name) | nindent 2 }}
  annotations:
    helm.sh/resource-policy: keep
spec:
  accessModes: [{{ .accessMode }}]
  {{- with .storageClass }}
  storageClassName: {{ quote . }}
  {{- end }}
  resources:
    requests: {storage: {{ .size }}}
{{- end }}
{{- end }}
{{- end }}
