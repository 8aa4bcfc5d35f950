# Add after your other values. Each scoring replica takes a GPU, and does not start unless it is really in use.
roles:
  detectability: &gpu
    image: {repository: reconiq-gpu}
    settings: {device: cuda}
    resources:
      limits: {nvidia.com/gpu: 1, memory: 8Gi}
    tolerations: &tolerations [{key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}]
  perceptual: *gpu

training:
  resources:
    limits: {nvidia.com/gpu: 1}
  tolerations: *tolerations

# ReadWriteOnce would hold every scoring replica on one node.
models:
  volume:
    accessMode: ReadWriteMany
