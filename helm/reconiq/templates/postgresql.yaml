{{- if not .Values.postgresql.url }}
{{- $this := list . "postgresql" -}}
apiVersion: apps/v1
kind: StatefulSet
metadata: {{- include "reconiq.metadata" $this | nindent 2 }}
spec:
  serviceName: {{ include "reconiq.name" . }}-postgresql
  replicas: 1
  podManagementPolicy: Parallel {{- /* or a pod that never became ready would block its own repair */}}
  selector:
    matchLabels: {{- include "reconiq.selector" $this | nindent 6 }}
  template:
    metadata:
      labels: {{- include "reconiq.selector" $this | nindent 8 }}
    spec:
      {{- include "reconiq.confinedPod" (list . .Values.runAs.stores) | nindent 6 }}
      terminationGracePeriodSeconds: 60
      containers:
        - name: postgresql
          image: {{ .Values.postgresql.image | quote }}
          {{- include "reconiq.confinedContainer" . | nindent 10 }}
          resources: {{ toJson .Values.postgresql.resources }}
          env:
            - {name: PGDATA, value: /var/lib/postgresql/data/reconiq}
            - {name: POSTGRES_USER, value: reconiq}
            - {name: POSTGRES_PASSWORD_FILE, value: /etc/reconiq/secrets/password}
          ports:
            - {name: postgresql, containerPort: 5432}
          readinessProbe:
            exec: {command: [pg_isready, --host=127.0.0.1, --username=reconiq]}
            periodSeconds: 5
            timeoutSeconds: 5
          volumeMounts:
            - {name: data, mountPath: /var/lib/postgresql/data}
            - {name: socket, mountPath: /var/run/postgresql}
            - {name: tmp, mountPath: /tmp}
            - {name: shm, mountPath: /dev/shm}
            - {name: secrets, mountPath: /etc/reconiq/secrets, readOnly: true}
      volumes:
        - {name: data, persistentVolumeClaim: {claimName: {{ include "reconiq.claim" $this | quote }}}}
        - {name: socket, emptyDir: {}}
        - {name: tmp, emptyDir: {}}
        - {name: shm, emptyDir: {medium: Memory, sizeLimit: 256Mi}}
        - name: secrets
          secret:
            secretName: {{ include "reconiq.secret" . | quote }}
            items: [{key: database-password, path: password}]
            defaultMode: 288
---
apiVersion: v1
kind: Service
metadata: {{- include "reconiq.metadata" $this | nindent 2 }}
spec:
  selector: {{- include "reconiq.selector" $this | nindent 4 }}
  ports:
    - {name: postgresql, port: 5432, targetPort: postgresql}
{{- end }}
