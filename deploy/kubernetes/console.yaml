apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: signoff-console
spec:
  replicas: 2
  serviceName: signoff-metrics
  podManagementPolicy: Parallel
  selector:
    matchLabels: {app.kubernetes.io/component: console}
  template:
    metadata:
      labels: {app.kubernetes.io/component: console}
    spec:
      terminationGracePeriodSeconds: 75  # calls under way get 50 s to finish
      containers:
        - name: signoff
          image: signoff
          args: [run, console]
          envFrom:
            - secretRef: {name: signoff}
            - secretRef: {name: signoff-agents, optional: true}
            - secretRef: {name: signoff-console}
          ports: [{name: metrics, containerPort: 9464}, {name: http, containerPort: 8080}]
          startupProbe:  # until it has read the audit topic
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
            failureThreshold: 720
          readinessProbe:  # not /readyz: while a gate is away it still stores proposals and serves the inbox
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 10
            failureThreshold: 6
          volumeMounts: [{name: state, mountPath: /var/lib/signoff}]
  volumeClaimTemplates:
    - metadata: {name: state}
      spec:
        accessModes: [ReadWriteOnce]
        resources: {requests: {storage: 10Gi}}
