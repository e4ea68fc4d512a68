data_dir: /var/lib/signoff
signing_key: ${SIGNOFF_SIGNING_KEY}

kafka:
  bootstrap: kafka.example.com:9093
  # tls: {ca: ca.pem}  # for a private authority; add the file in kustomization.yaml
  sasl: {mechanism: SCRAM-SHA-512, username: "${KAFKA_USERNAME}", password: "${KAFKA_PASSWORD}"}

console:
  listen: 0.0.0.0:8080
  url: https://signoff.example.com  # your ingress, which ends TLS

metrics:
  listen: 0.0.0.0:9464
  token: ${SIGNOFF_METRICS_TOKEN}

agents:
  my-agent: {key: "${SIGNOFF_AGENT_KEY}"}

people:
  me: {token: "${SIGNOFF_PERSON_TOKEN}", roles: [approver, operator, admin]}

# Without it, L2 goes to a person. Its key goes in the secret signoff-reviewer.
# reviewer: {api: openai, model: NAME}

connectors:
  try-out: {kind: none, actions: ["example.*"]}  # does nothing and succeeds
