apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "reconiq.metadata" (list . "") | nindent 2 }}
  annotations: {{ toJson .Values.serviceAccount.annotations }}
automountServiceAccountToken: false
{{- /*
A hook is not part of the release. So no upgrade, rollback or uninstall touches this Secret:
the passwords stay with the volumes that they open, and a revoked token does not come back.
*/}}
{{- if not (or .Values.existingSecret (lookup "v1" "Secret" .Release.Namespace (include "reconiq.secret" .))) }}
{{- $metrics := randAlphaNum 43 }}
---
apiVersion: v1
kind: Secret
metadata:
  {{- include "reconiq.metadata" (list . "credentials") | nindent 2 }}
  annotations:
    helm.sh/hook: pre-install
stringData:
  http-tokens: {{ printf "%s\n%s viewer Prometheus\n" (randAlphaNum 43) $metrics | quote }}
  metrics-token: {{ quote $metrics }}
  {{- range list "grpc-tokens" "accession-key" "database-password" "redis-password" }}
  {{ . }}: {{ randAlphaNum 43 | quote }}
  {{- end }}
{{- end }}
