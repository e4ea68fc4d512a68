data_dir: /var/lib/signoff
signing_key: ${SIGNOFF_SIGNING_KEY}

kafka:
  bootstrap: kafka:9092

console:
  listen: 0.0.0.0:8080
  url: http://127.0.0.1:8080

metrics:
  listen: 0.0.0.0:9464
  token: ${SIGNOFF_METRICS_TOKEN}

agents:
  my-agent: {key: "${SIGNOFF_AGENT_KEY}"}

people:
  me: {token: "${SIGNOFF_PERSON_TOKEN}", roles: [approver, operator, admin]}

# Without it, L2 goes to a person. Its key goes in model.env.
# reviewer: {api: openai, model: NAME}

connectors:
  try-out: {kind: none, actions: ["example.*"]}  # does nothing and succeeds
