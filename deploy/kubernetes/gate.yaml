apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: signoff-gate
spec:
  replicas: 2
  serviceName: signoff-metrics
  podManagementPolicy: Parallel
  selector:
    matchLabels: {app.kubernetes.io/component: gate}
  template:
    metadata:
      labels: {app.kubernetes.io/component: gate}
    spec:
      terminationGracePeriodSeconds: 75  # calls under way get 50 s to finish
      containers:
        - name: signoff
          image: signoff
          args: [run, gate]
          envFrom:
            - secretRef: {name: signoff}
            - secretRef: {name: signoff-agents, optional: true}
            - secretRef: {name: signoff-gate}
          ports: [{name: metrics, containerPort: 9464}]
          startupProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 5
            failureThreshold: 36
          readinessProbe:  # a long restore makes it unready, and never restarts it
            httpGet: {path: /readyz, port: metrics}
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
