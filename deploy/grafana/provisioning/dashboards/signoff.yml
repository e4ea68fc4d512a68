apiVersion: 1
providers:
  - {name: signoff, type: file, options: {path: /var/lib/grafana/dashboards}}
