{{- with .Values.networkPolicy }}
{{- if .enabled }}
{{- $databaseUsers := list "gateway" "worker" "web" "migrate" }}
{{- $callers := dict "podSelector" (include "reconiq.anyOf" (list $ (list "worker" "web")) | fromYaml) }}
{{- $senders := .dicomFrom }}
{{- range $.Values.dicom.allow }}
{{- with include "reconiq.senderNetwork" . }}{{ $senders = append $senders (dict "ipBlock" (dict "cidr" .)) }}{{ end }}
{{- end }}
{{- /* Who may reach each port of each component. */}}
{{- $scoring := dict "http" .httpFrom "grpc" (append .grpcFrom $callers) }}
{{- $admitted := dict
  "gateway" (dict "http" .httpFrom "dicom" $senders)
  "worker" (dict "http" .httpFrom)
  "web" (dict "http" .httpFrom "grpc" .grpcFrom)
  "postgresql" (dict "postgresql" (list (dict "podSelector" (include "reconiq.anyOf" (list $ $databaseUsers) | fromYaml))))
  "redis" (dict "redis" (list (dict "podSelector" (include "reconiq.anyOf" (list $ (list "worker")) | fromYaml))))
}}
{{- range include "reconiq.families" $ | fromJsonArray }}{{ $_ := set $admitted . $scoring }}{{ end -}}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "reconiq.metadata" (list $ "closed") | nindent 2 }}
spec:
  podSelector:
    matchLabels: {{- include "reconiq.selector" (list $ "") | nindent 6 }}
  policyTypes: [Ingress, Egress]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "reconiq.metadata" (list $ "egress") | nindent 2 }}
spec:
  podSelector: {{- include "reconiq.anyOf" (list $ $databaseUsers) | nindent 4 }}
  policyTypes: [Egress]
  egress:
    - ports: [{port: 53, protocol: UDP}, {port: 53, protocol: TCP}]
    {{- /* A policy sees the pod's port and not the Service's, and OpenShift's DNS pods listen on 5353. */}}
    - ports: [{port: 5353, protocol: UDP}, {port: 5353, protocol: TCP}]
      to: [{namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: openshift-dns}}}]
    - to:
        - podSelector:
            matchLabels: {{- include "reconiq.selector" (list $ "") | nindent 14 }}
    {{- range .egress }}
    - {{ toJson . }}
    {{- end }}
{{- range $component, $ports := $admitted }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "reconiq.metadata" (list $ $component) | nindent 2 }}
spec:
  podSelector:
    matchLabels: {{- include "reconiq.selector" (list $ $component) | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    {{- range $port, $peers := $ports }}
    {{- if $peers }}{{/* a rule with no peers would admit everyone */}}
    - ports: [{port: {{ $port }}}]
      from: {{ toJson $peers }}
    {{- end }}
    {{- end }}
{{- end }}
{{- end }}
{{- end }}
