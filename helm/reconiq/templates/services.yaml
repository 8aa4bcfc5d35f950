apiVersion: v1
kind: Service
metadata:
  {{- include "reconiq.metadata" (list . "gateway") | nindent 2 }}
  annotations: {{ toJson .Values.dicom.service.annotations }}
spec:
  type: {{ .Values.dicom.service.type }}
  {{- if ne .Values.dicom.service.type "ClusterIP" }}
  externalTrafficPolicy: Local {{- /* keeps the sender's address, which the allow-list needs */}}
  {{- end }}
  selector: {{- include "reconiq.selector" (list . "gateway") | nindent 4 }}
  ports:
    - {name: dicom, port: {{ .Values.dicom.port }}, targetPort: dicom}
{{- /* Kubernetes has no common way to tell an ingress controller that a pod speaks TLS, so each is told in its own. */}}
{{- $onService := dict }}{{ $onIngress := dict }}
{{- if .Values.tls.secret }}
{{- $onService = dict "traefik.ingress.kubernetes.io/service.serversscheme" "https" }}
{{- $onIngress = dict
  "nginx.ingress.kubernetes.io/backend-protocol" "HTTPS"
  "nginx.org/ssl-services" (printf "%s-web" (include "reconiq.name" .))
  "route.openshift.io/termination" "reencrypt"
}}
{{- end }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "reconiq.metadata" (list . "web") | nindent 2 }}
  annotations: {{ merge (dict) (.Values.ingress.serviceAnnotations | default dict) $onService | toJson }}
spec:
  selector: {{- include "reconiq.selector" (list . "web") | nindent 4 }}
  ports:
    - {name: http, port: {{ .Values.roles.web.httpPort }}, targetPort: http, appProtocol: http{{ if .Values.tls.secret }}s{{ end }}}
    - {name: grpc, port: {{ .Values.roles.web.grpcPort }}, targetPort: grpc}
{{- range $name := include "reconiq.families" . | fromJsonArray }}
---
apiVersion: v1
kind: Service
metadata: {{- include "reconiq.metadata" (list $ $name) | nindent 2 }}
spec:
  clusterIP: None {{- /* clients find every replica, and call each in turn */}}
  selector: {{- include "reconiq.selector" (list $ $name) | nindent 4 }}
  ports:
    - {name: grpc, port: {{ (get $.Values.roles $name).grpcPort }}, targetPort: grpc}
{{- end }}
{{- with .Values.ingress }}
{{- if .host }}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  {{- include "reconiq.metadata" (list $ "web") | nindent 2 }}
  annotations: {{ merge (dict) (.annotations | default dict) $onIngress | toJson }}
spec:
  {{- with .className }}
  ingressClassName: {{ quote . }}
  {{- end }}
  tls:
    - hosts: [{{ quote .host }}]
      {{- with .tlsSecret }}
      secretName: {{ quote . }}
      {{- end }}
  rules:
    - host: {{ quote .host }}
      http:
        paths:
          - path: /
            pathType: Prefix
            backend:
              service: {name: {{ include "reconiq.name" $ }}-web, port: {name: http}}
{{- end }}
{{- end }}
