apiVersion: 1
providers:
  - {name: reconiq, type: file, options: {path: /etc/grafana/dashboards}}
