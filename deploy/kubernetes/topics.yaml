# Checks the topics and pins their partition count. The roles restart until it has run.
apiVersion: batch/v1
kind: Job
metadata:
  name: signoff-topics
spec:
  ttlSecondsAfterFinished: 60  # a Job cannot be changed, so it must be gone before the next apply
  template:
    metadata:
      labels: {app.kubernetes.io/component: operator}
    spec:
      restartPolicy: OnFailure
      containers:
        - name: signoff
          image: signoff
          args: [topics, create]
          envFrom: [{secretRef: {name: signoff}}, {secretRef: {name: signoff-operator}}]
