{{/*
A component's settings, keyed as in docs/reference/settings.md. Takes the root and the component.
`plain` holds values, `files` the keys of Secrets that they are read from.
*/}}
{{- define "reconiq.settings" -}}
{{- $root := first . }}{{ $component := last . }}{{ $v := $root.Values }}
{{- $name := include "reconiq.name" $root }}{{ $secret := include "reconiq.secret" $root }}
{{- $role := get $v.roles $component -}}
plain:
  data_dir: /var/lib/reconiq
  {{- if has $component (list "gateway" "worker" "web" "migrate") }}
  database.url: {{ $v.postgresql.url | default (printf "postgresql://reconiq@%s-postgresql:5432/reconiq" $name) | quote }}
  database.migrate: false
  {{- end }}
  {{- if $role }}
  http.host: 0.0.0.0
  http.port: {{ $role.httpPort }}
  {{- if $role.grpcPort }}
  grpc.host: 0.0.0.0
  grpc.port: {{ $role.grpcPort }}
  grpc.drain_seconds: 5
  {{- end }}
  {{- end }}
  {{- if has $component (list "gateway" "worker") }}
  dicom.ae_title: {{ $v.dicom.aeTitle | quote }}
  {{- if $v.spool.s3.url }}
  spool.s3_url: {{ $v.spool.s3.url | quote }}
  spool.s3_endpoint: {{ $v.spool.s3.endpoint | quote }}
  spool.s3_region: {{ $v.spool.s3.region | quote }}
  spool.s3_ambient_credentials: {{ $v.spool.s3.ambientCredentials }}
  spool.limit_mib: {{ include "reconiq.scratch" $role | include "reconiq.mebibytes" }}
  {{- else if not $v.spool.volume.existingClaim }}
  spool.limit_mib: {{ include "reconiq.mebibytes" $v.spool.volume.size }}
  {{- end }}
  {{- end }}
  {{- if eq $component "gateway" }}
  dicom.host: 0.0.0.0
  dicom.port: {{ $v.dicom.port }}
  dicom.allow: {{ toJson $v.dicom.allow }}
  {{- end }}
  {{- if has $component (list "worker" "web") }}
  {{- range $place, $family := include "reconiq.families" $root | fromJsonArray }}
  scoring.{{ eq $place 0 | ternary "address" $family }}: {{ $name }}-{{ $family }}:{{ (get $v.roles $family).grpcPort }}
  {{- end }}
  {{- end }}
  {{- if and (eq $component "worker") (not $v.redis.urlSecret.name) }}
  redis.url: redis://:$(REDIS_PASSWORD)@{{ $name }}-redis:6379/0
  {{- end }}
files:
  {{- if has $component (list "gateway" "worker" "web" "migrate") }}
  {{- if not $v.postgresql.url }}
  database.password_file: {name: {{ $secret | quote }}, key: database-password}
  {{- else if $v.postgresql.passwordSecret.name }}
  database.password_file: {{ toJson $v.postgresql.passwordSecret }}
  {{- end }}
  database.accession_key_file: {name: {{ $secret | quote }}, key: accession-key}
  {{- end }}
  {{- if $role }}
  {{- range $listener := $role.grpcPort | empty | ternary (list "http") (list "http" "grpc") }}
  {{ $listener }}.tokens_file: {name: {{ $secret | quote }}, key: {{ $listener }}-tokens}
  {{- include "reconiq.tlsFiles" (list $listener $v.tls) | nindent 2 }}
  {{- end }}
  {{- end }}
  {{- if eq $component "gateway" }}
  {{- include "reconiq.tlsFiles" (list "dicom" $v.dicom.tls) | nindent 2 }}
  {{- end }}
  {{- if and (has $component (list "gateway" "worker")) $v.spool.s3.url $v.spool.s3.secret }}
  spool.s3_access_key_file: {name: {{ $v.spool.s3.secret | quote }}, key: access-key}
  spool.s3_secret_key_file: {name: {{ $v.spool.s3.secret | quote }}, key: secret-key}
  {{- end }}
  {{- if has $component (list "worker" "web") }}
  scoring.token_file: {name: {{ $secret | quote }}, key: grpc-tokens}
  {{- with $v.tls.secret }}
  scoring.ca_file: {name: {{ quote . }}, key: ca.crt}
  {{- if $v.tls.clientCertificates }}
  scoring.certificate_file: {name: {{ quote . }}, key: tls.crt}
  scoring.key_file: {name: {{ quote . }}, key: tls.key}
  {{- end }}
  {{- end }}
  {{- end }}
  {{- if and (eq $component "worker") $v.redis.urlSecret.name }}
  redis.url_file: {{ toJson $v.redis.urlSecret }}
  {{- end }}
  {{- if has $component (list "gateway" "worker" "web") }}
  {{- if $v.caSecret.name }}
  ca_file: {{ toJson $v.caSecret }}
  {{- end }}
  {{- range $key, $source := $v.secretSettings }}
  {{ $key }}_file: {{ toJson $source }}
  {{- end }}
  {{- end }}
{{- end }}

{{/* A size such as 200Gi or 500M, in whole MiB. */}}
{{- define "reconiq.mebibytes" -}}
{{- $bytes := dict "M" 1000000 "G" 1000000000 "T" 1000000000000 "Mi" 1048576 "Gi" 1073741824 "Ti" 1099511627776 }}
{{- div (mul (regexFind "[0-9]+" . | atoi) (regexFind "[MGT]i?" . | get $bytes)) $bytes.Mi }}
{{- end }}

{{- define "reconiq.tlsFiles" -}}
{{- $listener := first . }}{{ $tls := last . }}
{{- with $tls.secret -}}
{{ $listener }}.tls_certificate: {name: {{ quote . }}, key: tls.crt}
{{ $listener }}.tls_key: {name: {{ quote . }}, key: tls.key}
{{- if $tls.clientCertificates }}
{{ $listener }}.client_ca: {name: {{ quote . }}, key: ca.crt}
{{- end }}
{{- end }}
{{- end }}

{{/* Settings as a container's variables. Numbers go through JSON, or a million would read 1e+06. */}}
{{- define "reconiq.variables" -}}
{{- range $key, $value := . }}
{{- $text := kindIs "string" $value | ternary $value (toJson $value) }}
{{- if kindIs "slice" $value }}
{{- $items := list }}
{{- range $item := toStrings $value }}
{{- $quoted := printf "\"%s\"" (replace "\"" "\"\"" $item) }}
{{- $items = append $items (regexMatch "[,\"]" $item | ternary $quoted $item) }}
{{- end }}
{{- $text = join "," $items }}
{{- end }}
{{- if $text }}
- name: RECONIQ_{{ $key | replace "." "_" | upper }}
  value: {{ quote $text }}
{{- end }}
{{- end }}
{{- end }}
