apiVersion: v1
kind: Service
metadata:
  name: signoff
spec:
  selector: {app.kubernetes.io/component: console}
  ports: [{name: http, port: 8080, targetPort: http}]
---
# Every pod, for Prometheus to discover.
apiVersion: v1
kind: Service
metadata:
  name: signoff-metrics
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {app.kubernetes.io/name: signoff}
  ports: [{name: metrics, port: 9464, targetPort: metrics}]
