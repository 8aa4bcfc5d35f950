# These defaults install a whole system on an ordinary cluster, with nothing open outside it.
# values-production.yaml points at outside stores, and values-gpu.yaml scores on GPUs.

image:
  repository: reconiq  # build it from docker/Dockerfile, and push it to a registry of your own
  tag: ""  # the chart's appVersion
  pullPolicy: IfNotPresent
  pullSecrets: []

# A Secret of your own in place of the generated one; docs/operations/kubernetes.md lists its keys.
# Set it if you render with `helm template` or Argo CD, which would generate new passwords each time.
existingSecret: ""

# Any other setting in docs/reference/settings.md, for every role:
#   {quiet_seconds: 60, spool.retention_hours: 12, reports.destination: "PACS@10.0.0.5:104"}
#   {worker.tasks: ["*liver* = 8 mm at -15 HU", "Head routine = 4 mm at 6 HU"]}
settings: {}
# The same, read from a Secret: {drift.webhook_url: {name: alerts, key: url}}
secretSettings: {}
# Files for those settings, such as reports.tls_ca. Each Secret appears at /etc/reconiq/extra/NAME.
extraSecrets: []
# Your own certificate authority, to trust for S3, DICOMweb and the webhook beside the public ones.
caSecret: {name: "", key: ca.crt}

# For HTTP and gRPC. It must name the web service and each model family's, as in reconiq-web.
tls:
  secret: ""  # with tls.crt, tls.key and ca.crt, as cert-manager writes it
  clientCertificates: false  # callers need a certificate from ca.crt, as well as a token

dicom:
  aeTitle: RECONIQ
  port: 11112
  # Who may send. Outside the cluster each entry needs an address, as in PACS@10.0.0.5.
  allow: [PACS]
  tls:
    secret: ""  # with tls.crt and tls.key
    clientCertificates: false  # senders need a certificate from its ca.crt
  service:
    type: ClusterIP
    annotations: {}

# Every role takes the keys that `gateway` shows. Their ports differ so that all can be forwarded at once.
roles:
  gateway:
    replicas: 1
    httpPort: 8081
    resources:
      requests: {cpu: 200m, memory: 256Mi}
      limits: {memory: 1Gi}
    autoscaling: {enabled: false, maxReplicas: 4, cpuPercent: 200}  # of the CPU request; `replicas` is the minimum
    scratch: 10Gi  # the node's disk that uploads and downloads may take
    settings: {}
    image: {}  # a repository or tag for this role alone
    runtimeClassName: ""
    nodeSelector: {}
    tolerations: []
    podAnnotations: {}
  worker:
    replicas: 1
    httpPort: 8082
    resources:
      requests: {cpu: 500m, memory: 512Mi}
      limits: {memory: 4Gi}
    autoscaling: {enabled: false, maxReplicas: 8, cpuPercent: 100}
    scratch: 20Gi
  # Each model family, as deploy/generate.py writes it.
  detectability:
    replicas: 1
    httpPort: 8083
    grpcPort: 50051
    resources:
      requests: {cpu: 500m, memory: 512Mi}
      limits: {cpu: 4, memory: 4Gi}  # threads follow the CPU limit, and memory follows threads
    autoscaling: {enabled: false, maxReplicas: 8, cpuPercent: 150}
    scratch: 20Gi
  perceptual:
    replicas: 1
    httpPort: 8084
    grpcPort: 50052
    resources:
      requests: {cpu: 500m, memory: 512Mi}
      limits: {cpu: 4, memory: 4Gi}  # threads follow the CPU limit, and memory follows threads
    autoscaling: {enabled: false, maxReplicas: 8, cpuPercent: 150}
    scratch: 20Gi
  # End of the families.
  web:
    replicas: 1
    httpPort: 8080
    grpcPort: 50053
    resources:
      requests: {cpu: 100m, memory: 384Mi}
      limits: {memory: 1Gi}
    autoscaling: {enabled: false, maxReplicas: 3, cpuPercent: 400}
    scratch: 2Gi

# Scales workers on the backlog, in place of roles.worker.autoscaling's CPU target. Needs KEDA.
keda:
  enabled: false
  prometheus: ""  # the URL of the Prometheus that scrapes this release
  seriesPerWorker: 10

# Where images wait. Pods that share a ReadWriteOnce volume are kept on one node.
spool:
  volume:
    existingClaim: ""  # give its accessMode too, and its size as the setting spool.limit_mib
    accessMode: ReadWriteOnce
    storageClass: ""
    size: 200Gi  # images are refused short of this, even where the disk under the volume is larger
  s3:
    url: ""  # s3://bucket/prefix, in place of the volume
    endpoint: ""
    region: ""
    secret: ""  # with access-key and secret-key
    ambientCredentials: false  # use the service account's IAM role instead

# Promoted bundles, shared by the scoring roles. Without it they serve the built-in ones.
models:
  enabled: true
  volume:
    existingClaim: ""
    accessMode: ReadWriteOnce
    storageClass: ""
    size: 2Gi

postgresql:
  url: ""  # postgresql://user@host:5432/name, in place of the bundled server
  passwordSecret: {name: "", key: password}  # of that user
  image: postgres:17-bookworm
  resources:
    requests: {cpu: 200m, memory: 512Mi}
    limits: {memory: 2Gi}
  volume:
    existingClaim: ""
    accessMode: ReadWriteOnce
    storageClass: ""
    size: 50Gi

redis:
  urlSecret: {name: "", key: url}  # holds redis://:password@host:6379/0, in place of the bundled server
  image: redis:7.2-bookworm
  maxMemory: 256mb
  resources:
    requests: {cpu: 50m, memory: 128Mi}
    limits: {memory: 512Mi}

migration:
  resources:
    requests: {cpu: 100m, memory: 256Mi}
    limits: {memory: 1Gi}

# Runs `reconiq train` once. It promotes nothing.
training:
  enabled: false
  dataClaim: ""  # appears read-only at /data
  arguments: [detectability, /data]
  name: site  # the bundle is written to /var/lib/reconiq/models/trained/NAME
  image: {repository: reconiq-train}
  resources:
    requests: {cpu: 2, memory: 8Gi}
    limits: {cpu: 8, memory: 16Gi}
  scratch: 20Gi
  runtimeClassName: ""
  nodeSelector: {}
  tolerations: []

# For the web role.
ingress:
  host: ""
  className: ""
  tlsSecret: ""  # without one, the controller's default certificate
  # With tls.secret, the chart adds annotations that make the controller call the pods by HTTPS. Yours override them.
  annotations: {}
  serviceAnnotations: {}  # on the web Service, where Traefik reads its options

# Each list holds NetworkPolicy peers, and an empty one admits nobody. Credentials are needed all the same.
networkPolicy:
  enabled: true
  dicomFrom: [{podSelector: {}}]  # this namespace, beside the addresses in dicom.allow
  grpcFrom: [{podSelector: {}}]  # batch clients
  httpFrom: [{namespaceSelector: {}}]  # the ingress controller and Prometheus
  # Rules for outside stores, the PACS and the webhook. Nothing else may leave the release.
  egress: []

monitoring:
  enabled: false  # a ServiceMonitor and a PrometheusRule; needs the Prometheus Operator
  labels: {}  # those that your Prometheus selects by
  interval: 30s
  dashboard: false  # a ConfigMap for Grafana's sidecar

serviceAccount:
  annotations: {}

# Where the platform assigns IDs, as OpenShift does, set these to null.
runAs:
  reconiq: 10001
  stores: 999
