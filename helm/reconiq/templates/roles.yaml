{{- range $name, $role := .Values.roles }}
{{- $this := list $ $name }}
{{- $keda := and (eq $name "worker") $.Values.keda.enabled }}
{{- $scaled := or $keda $role.autoscaling.enabled }}
---
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "reconiq.metadata" $this | nindent 2 }}
spec:
  {{- if not $scaled }}
  replicas: {{ $role.replicas }}
  {{- end }}
  strategy:
    {{- if eq $name "worker" }}
    {{- /* An old worker may be unable to store a result once the database is migrated, so all stop at once. */}}
    rollingUpdate: {maxUnavailable: "100%", maxSurge: 0}
    {{- else if dig "limits" "nvidia.com/gpu" 0 $role.resources }}
    {{- /* With every GPU taken, a new replica could never start beside the old. */}}
    rollingUpdate: {maxUnavailable: 1, maxSurge: 0}
    {{- else }}
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
    {{- end }}
  selector:
    matchLabels: {{- include "reconiq.selector" $this | nindent 6 }}
  template: {{- include "reconiq.pod" (list $ $name $role (list "reconiq" "serve" "--role" $name)) | nindent 4 }}
{{- if $keda }}
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata: {{- include "reconiq.metadata" $this | nindent 2 }}
spec:
  scaleTargetRef: {name: {{ include "reconiq.name" $ }}-worker}
  minReplicaCount: {{ max 1 $role.replicas }} {{- /* never zero, because workers also send reports and empty the spool */}}
  maxReplicaCount: {{ $role.autoscaling.maxReplicas }}
  triggers:
    - type: prometheus
      metadata:
        serverAddress: {{ $.Values.keda.prometheus | quote }}
        query: max(reconiq_backlog_series{ {{- include "reconiq.series" $ -}} })
        threshold: {{ $.Values.keda.seriesPerWorker | quote }}
{{- /*
KEDA refuses a Deployment that already has an autoscaler, and Helm deletes old objects only after it has made the
new ones. This hook has the name of the CPU autoscaler, so Helm deletes that first, and then the hook itself.
Handing the autoscaler over to KEDA instead would make it clash with ours when KEDA is turned off again.
*/}}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  {{- include "reconiq.metadata" $this | nindent 2 }}
  annotations:
    helm.sh/hook: pre-upgrade,pre-rollback
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded,hook-failed
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: {{ include "reconiq.name" $ }}-nothing}
  maxReplicas: 1
{{- else if $scaled }}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {{- include "reconiq.metadata" $this | nindent 2 }}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: {{ include "reconiq.name" $ }}-{{ $name }}}
  minReplicas: {{ max 1 $role.replicas }}
  maxReplicas: {{ $role.autoscaling.maxReplicas }}
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: {type: Utilization, averageUtilization: {{ $role.autoscaling.cpuPercent }}}
{{- end }}
{{- /* Pods that share a node for their volume must all leave it together, so a budget would block a drain. */}}
{{- if and (or $scaled (gt (int $role.replicas) 1)) (not (include "reconiq.pinned" $this)) }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{- include "reconiq.metadata" $this | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "reconiq.selector" $this | nindent 6 }}
{{- end }}
{{- end }}
