{{- /* It keeps nothing on disk: the database is the record of what is owed. */}}
{{- if not .Values.redis.urlSecret.name }}
{{- $this := list . "redis" -}}
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "reconiq.metadata" $this | nindent 2 }}
spec:
  replicas: 1
  strategy: {type: Recreate}
  selector:
    matchLabels: {{- include "reconiq.selector" $this | nindent 6 }}
  template:
    metadata:
      labels: {{- include "reconiq.selector" $this | nindent 8 }}
    spec:
      {{- include "reconiq.confinedPod" (list . .Values.runAs.stores) | nindent 6 }}
      containers:
        - name: redis
          image: {{ .Values.redis.image | quote }}
          command: [redis-server, --requirepass, $(REDIS_PASSWORD), --save, "", --maxmemory-policy, volatile-lru, --maxmemory, {{ .Values.redis.maxMemory | quote }}]
          {{- include "reconiq.confinedContainer" . | nindent 10 }}
          resources: {{ toJson .Values.redis.resources }}
          env: {{- include "reconiq.redisPassword" . | nindent 12 }}
          ports:
            - {name: redis, containerPort: 6379}
          readinessProbe:
            tcpSocket: {port: redis}
            periodSeconds: 5
---
apiVersion: v1
kind: Service
metadata: {{- include "reconiq.metadata" $this | nindent 2 }}
spec:
  selector: {{- include "reconiq.selector" $this | nindent 4 }}
  ports:
    - {name: redis, port: 6379, targetPort: redis}
{{- end }}
