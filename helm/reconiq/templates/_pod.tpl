{{/* What the restricted profile asks of a pod. Takes the root and the user's ID. */}}
{{- define "reconiq.confinedPod" -}}
{{- $root := first . -}}
serviceAccountName: {{ include "reconiq.name" $root }}
automountServiceAccountToken: false
enableServiceLinks: false {{- /* service links add RECONIQ_* variables, which would be taken for settings */}}
{{- with $root.Values.image.pullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ quote . }}
  {{- end }}
{{- end }}
securityContext:
  runAsNonRoot: true
  seccompProfile: {type: RuntimeDefault}
  {{- with last . }}
  runAsUser: {{ int64 . }}
  runAsGroup: {{ int64 . }}
  fsGroup: {{ int64 . }}
  {{- end }}
  fsGroupChangePolicy: OnRootMismatch
{{- end }}

{{- define "reconiq.confinedContainer" -}}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- end }}

{{/* The volume that a component shares with others: spool, models or nothing. Takes the root and the component. */}}
{{- define "reconiq.shares" -}}
{{- $v := (first .).Values }}{{ $families := include "reconiq.families" (first .) | fromJsonArray }}
{{- if and (has (last .) (list "gateway" "worker")) (not $v.spool.s3.url) }}spool{{ end }}
{{- if and (has (last .) (append $families "train")) $v.models.enabled }}models{{ end }}
{{- end }}

{{/* Not empty if that volume can be attached to only one node. */}}
{{- define "reconiq.pinned" -}}
{{- with include "reconiq.shares" . }}
{{- if eq (get (first $).Values .).volume.accessMode "ReadWriteOnce" }}true{{ end }}
{{- end }}
{{- end }}

{{/* The name of a volume claim. Takes the root and the name of a section that has a `volume`. */}}
{{- define "reconiq.claim" -}}
{{- (get (first .).Values (last .)).volume.existingClaim | default (printf "%s-%s" (include "reconiq.name" (first .)) (last .)) }}
{{- end }}

{{/* The size limit of a pod's own folders. Takes the component's values. */}}
{{- define "reconiq.scratch" -}}
{{- .scratch | default "1Gi" }}
{{- end }}

{{/* The pod template of every role and job. Takes the root, the component, its values and its command. */}}
{{- define "reconiq.pod" -}}
{{- $root := index . 0 }}{{ $component := index . 1 }}{{ $own := index . 2 }}{{ $v := $root.Values }}
{{- $this := list $root $component }}
{{- $isRole := hasKey $v.roles $component }}
{{- $shares := include "reconiq.shares" $this }}
{{- $image := merge (deepCopy ($own.image | default dict)) $v.image }}
{{- $settings := include "reconiq.settings" $this | fromYaml }}
{{- $plain := $settings.plain }}
{{- $extraSecrets := hasKey $plain "database.url" | ternary $v.extraSecrets list }}
{{- range $given := list $v.settings $own.settings }}
{{- range $key, $value := $given }}{{ $_ := set $plain $key $value }}{{ end }}
{{- end }}
{{- range $key, $_ := $settings.files }}{{ $_ := set $plain $key (printf "/etc/reconiq/secrets/%s" $key) }}{{ end -}}
metadata:
  labels:
    {{- include "reconiq.selector" $this | nindent 4 }}
    {{- with $shares }}
    reconiq/volume: {{ . }}
    {{- end }}
  {{- with $own.podAnnotations }}
  annotations: {{ toJson . }}
  {{- end }}
spec:
  {{- include "reconiq.confinedPod" (list $root $v.runAs.reconiq) | nindent 2 }}
  {{- range $key, $value := pick $own "runtimeClassName" "nodeSelector" "tolerations" }}
  {{- if $value }}
  {{ $key }}: {{ toJson $value }}
  {{- end }}
  {{- end }}
  {{- if include "reconiq.pinned" $this }}
  affinity:
    podAffinity:
      requiredDuringSchedulingIgnoredDuringExecution:
        - topologyKey: kubernetes.io/hostname
          labelSelector:
            matchLabels:
              {{- include "reconiq.selector" (list $root "") | nindent 14 }}
              reconiq/volume: {{ $shares }}
  {{- else if $isRole }}
  topologySpreadConstraints:
    - topologyKey: kubernetes.io/hostname
      maxSkew: 1
      whenUnsatisfiable: ScheduleAnyway
      labelSelector:
        matchLabels: {{- include "reconiq.selector" $this | nindent 10 }}
  {{- end }}
  restartPolicy: {{ ternary "Always" "Never" $isRole }}
  terminationGracePeriodSeconds: 60
  containers:
    - name: {{ $component }}
      image: {{ printf "%s:%s" $image.repository ($image.tag | default $root.Chart.AppVersion) | quote }}
      imagePullPolicy: {{ $image.pullPolicy }}
      command: {{ index . 3 | toJson }}
      {{- include "reconiq.confinedContainer" . | nindent 6 }}
      resources: {{ toJson $own.resources }}
      env:
        {{- if and (eq $component "worker") (not $v.redis.urlSecret.name) }}
        {{- include "reconiq.redisPassword" $root | nindent 8 }}
        {{- end }}
        {{- include "reconiq.variables" $plain | trim | nindent 8 }}
      {{- if $isRole }}
      {{- include "reconiq.listeners" $this | nindent 6 }}
      {{- end }}
      {{- if eq $component "gateway" }}
      lifecycle:
        preStop: {exec: {command: [sleep, "5"]}} {{- /* keeps receiving until the Service has stopped routing to this pod */}}
      {{- end }}
      volumeMounts:
        - {name: data, mountPath: /var/lib/reconiq}
        - {name: tmp, mountPath: /tmp}
        {{- if $settings.files }}
        - {name: secrets, mountPath: /etc/reconiq/secrets, readOnly: true}
        {{- end }}
        {{- range $index, $name := $extraSecrets }}
        - {name: extra-{{ $index }}, mountPath: /etc/reconiq/extra/{{ $name }}, readOnly: true}
        {{- end }}
        {{- with $shares }}
        - {name: {{ . }}, mountPath: /var/lib/reconiq/{{ . }}}
        {{- end }}
        {{- if ne $shares "models" }}{{/* read-only, so that `reconiq models promote` fails in a pod whose models no other pod sees */}}
        - {name: no-models, mountPath: /var/lib/reconiq/models, readOnly: true}
        {{- end }}
        {{- if $own.dataClaim }}
        - {name: scans, mountPath: /data, readOnly: true}
        {{- end }}
  volumes:
    - {name: data, emptyDir: {sizeLimit: {{ include "reconiq.scratch" $own }}}}
    - {name: tmp, emptyDir: {sizeLimit: {{ include "reconiq.scratch" $own }}}}
    {{- with $settings.files }}
    - name: secrets
      projected:
        defaultMode: 288 {{- /* 0440 */}}
        sources:
          {{- range $key, $source := . }}
          - secret: {name: {{ quote $source.name }}, items: [{key: {{ quote $source.key }}, path: {{ $key }}}]}
          {{- end }}
    {{- end }}
    {{- range $index, $name := $extraSecrets }}
    - {name: extra-{{ $index }}, secret: {secretName: {{ quote $name }}, defaultMode: 288}}
    {{- end }}
    {{- with $shares }}
    - {name: {{ . }}, persistentVolumeClaim: {claimName: {{ include "reconiq.claim" (list $root .) | quote }}}}
    {{- end }}
    {{- if ne $shares "models" }}
    - {name: no-models, emptyDir: {}}
    {{- end }}
    {{- with $own.dataClaim }}
    - {name: scans, persistentVolumeClaim: {claimName: {{ quote . }}, readOnly: true}}
    {{- end }}
{{- end }}

{{/* A role's ports and probes. Takes the root and the role. */}}
{{- define "reconiq.listeners" -}}
{{- $v := (first .).Values }}{{ $role := get $v.roles (last .) }}
{{- $scheme := $v.tls.secret | empty | ternary "HTTP" "HTTPS" -}}
ports:
  - {name: http, containerPort: {{ $role.httpPort }}}
  {{- with $role.grpcPort }}
  - {name: grpc, containerPort: {{ . }}}
  {{- end }}
  {{- if eq (last .) "gateway" }}
  - {name: dicom, containerPort: {{ $v.dicom.port }}}
  {{- end }}
startupProbe:
  httpGet: {path: /healthz, port: http, scheme: {{ $scheme }}}
  periodSeconds: 2
  timeoutSeconds: 2
  failureThreshold: 90
readinessProbe:
  httpGet: {path: /readyz, port: http, scheme: {{ $scheme }}}
  periodSeconds: 5
  timeoutSeconds: 5
livenessProbe:
  httpGet: {path: /healthz, port: http, scheme: {{ $scheme }}}
  timeoutSeconds: 10
  failureThreshold: 6
{{- end }}

{{- define "reconiq.redisPassword" -}}
- name: REDIS_PASSWORD
  valueFrom:
    secretKeyRef: {name: {{ include "reconiq.secret" . | quote }}, key: redis-password}
{{- end }}
