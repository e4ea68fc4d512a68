# Relative paths start at this file. Write ${NAME} to read a value from the environment.
# This file holds secrets as it stands: move them to the environment before you commit it.
policy: policy.yaml

# kafka:
#   bootstrap: 127.0.0.1:9092   # without it, `signoff dev` runs the embedded broker
# signing_key: ${SIGNOFF_SIGNING_KEY}   # from `signoff keys new`; `signoff dev` makes its own

console:
  listen: 127.0.0.1:8080

agents:
  my-agent: {key: "AGENT_KEY"}

people:
  me: {token: "PERSON_TOKEN", roles: [approver, operator, admin]}

connectors:
  # Does nothing and succeeds. Put a real target above it, such as:
  # backend: {kind: http, actions: ["crm.*"], url: "https://crm.internal/actions"}
  try-out:
    kind: none
    actions: ["example.*"]
