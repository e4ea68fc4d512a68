# Create the secrets first: docs/operating/running.md lists them.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: signoff
images:
  - {name: signoff, newName: registry.example.com/signoff, newTag: 0.1.0}
labels:
  - pairs: {app.kubernetes.io/name: signoff}
    includeSelectors: true
resources: [topics.yaml, gate.yaml, executor.yaml, reviewer.yaml, console.yaml, services.yaml]
configMapGenerator:
  - {name: signoff, files: [signoff.yaml, policy.yaml]}
patches:
  - {path: every-pod.yaml, target: {kind: "StatefulSet|Job"}}
