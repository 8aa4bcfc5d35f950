{{- $this := list . "metrics" -}}
{{- /* Pods without an `http` port, the stores and jobs, are left out of its endpoints. */ -}}
apiVersion: v1
kind: Service
metadata: {{- include "reconiq.metadata" $this | nindent 2 }}
spec:
  clusterIP: None
  publishNotReadyAddresses: true {{- /* metrics matter most in an outage */}}
  selector: {{- include "reconiq.selector" (list . "") | nindent 4 }}
  ports:
    - {name: http, port: 8080, targetPort: http}
{{- if .Values.monitoring.enabled }}
{{- $metadata := include "reconiq.metadata" $this | fromYaml }}
{{- $metadata = merge $metadata (dict "labels" .Values.monitoring.labels) }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata: {{- toYaml $metadata | nindent 2 }}
spec:
  selector:
    matchLabels: {{- include "reconiq.selector" $this | nindent 6 }}
  endpoints:
    - port: http
      interval: {{ .Values.monitoring.interval }}
      authorization:
        credentials: {name: {{ include "reconiq.secret" . | quote }}, key: metrics-token}
      relabelings:
        - {action: replace, targetLabel: job, replacement: reconiq}
        - {action: replace, targetLabel: component, sourceLabels: [__meta_kubernetes_pod_label_app_kubernetes_io_component]}
      {{- with .Values.tls.secret }}
      scheme: https
      tlsConfig:
        serverName: {{ include "reconiq.name" $ }}-web
        ca: {secret: {name: {{ quote . }}, key: ca.crt}}
        {{- if $.Values.tls.clientCertificates }}
        cert: {secret: {name: {{ quote . }}, key: tls.crt}}
        keySecret: {name: {{ quote . }}, key: tls.key}
        {{- end }}
      {{- end }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata: {{- toYaml $metadata | nindent 2 }}
{{- $rules := .Files.Get "files/alerts.yml" | replace `job="reconiq"` (include "reconiq.series" .) | fromYaml }}
{{- /* An AlertmanagerConfig takes only the alerts that carry its namespace. A missing role has no series to take that from. */}}
{{- range $rules.groups }}
{{- range .rules }}{{ $_ := set .labels "namespace" $.Release.Namespace }}{{ end }}
{{- end }}
spec: {{- toYaml $rules | nindent 2 }}
{{- end }}
{{- if .Values.monitoring.dashboard }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "reconiq.metadata" (list . "dashboard") | nindent 2 }}
    grafana_dashboard: "1"
data:
  {{- /* Its queries are inside JSON strings. */}}
  {{- $dashboard := .Files.Get "files/dashboard.json" | replace `job=\"reconiq\"` (include "reconiq.series" . | replace `"` `\"`) | fromJson }}
  {{- $release := printf "%s/%s" .Release.Namespace .Release.Name }}
  {{- $dashboard = merge (dict "uid" (sha256sum $release | trunc 16) "title" (printf "reconiq (%s)" $release)) $dashboard }}
  {{ .Release.Namespace }}-{{ include "reconiq.name" . }}.json: {{ toJson $dashboard | quote }}
{{- end }}
