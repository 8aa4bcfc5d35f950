{{- /* Values that the schema allows one by one, but that together would be unsafe or never start. */}}
{{- $v := .Values }}
{{- range $name, $tls := dict "tls" $v.tls "dicom.tls" $v.dicom.tls }}
{{- if and $tls.clientCertificates (not $tls.secret) }}
{{- fail (printf "%s.clientCertificates needs %s.secret" $name $name) }}
{{- end }}
{{- end }}

{{- if and $v.ingress.host $v.tls.clientCertificates (not (or $v.ingress.annotations $v.ingress.serviceAnnotations)) }}
{{- fail "tls.clientCertificates would turn the ingress away: in ingress.annotations, have it pass TLS through or present a certificate" }}
{{- end }}

{{- if not $v.dicom.tls.clientCertificates }}
{{- if not $v.dicom.allow }}{{ fail "list the senders in dicom.allow, or set dicom.tls.clientCertificates" }}{{ end }}
{{- range $v.dicom.allow }}
{{- if and (ne $v.dicom.service.type "ClusterIP") (not (include "reconiq.senderNetwork" .)) }}
{{- fail (printf "anyone outside the cluster could claim the title %s: give its address in dicom.allow, as in PACS@10.0.0.5" .) }}
{{- end }}
{{- end }}
{{- end }}

{{- if and $v.spool.s3.url (not (or $v.spool.s3.secret $v.spool.s3.ambientCredentials)) }}
{{- fail "spool.s3.url needs spool.s3.secret or spool.s3.ambientCredentials" }}
{{- end }}

{{- if regexMatch `://[^/@]*:[^/@]*@|[?&]password=` $v.postgresql.url }}
{{- fail "postgresql.url would show its password in every pod's spec: move it to postgresql.passwordSecret" }}
{{- end }}

{{- if and $v.networkPolicy.enabled (not $v.networkPolicy.egress) }}
{{- $outside := dict "postgresql.url" $v.postgresql.url "redis.urlSecret" $v.redis.urlSecret.name "spool.s3.url" $v.spool.s3.url }}
{{- range $given := list $v.settings $v.secretSettings ($v.roles.worker.settings | default dict) }}
{{- $outside = merge $outside (pick $given "reports.destination" "drift.webhook_url") }}
{{- end }}
{{- range $name, $value := $outside }}
{{- if $value }}{{ fail (printf "the network policy would block %s: add a rule for it to networkPolicy.egress" $name) }}{{ end }}
{{- end }}
{{- end }}

{{- if and $v.keda.enabled (not $v.keda.prometheus) }}{{ fail "keda.enabled needs keda.prometheus" }}{{ end }}

{{- if and $v.training.enabled (not (and $v.training.dataClaim $v.models.enabled)) }}
{{- fail "training needs training.dataClaim to read from, and models.enabled to write to" }}
{{- end }}
