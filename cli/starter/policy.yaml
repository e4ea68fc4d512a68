# The strictest matching rule wins, whatever the order. An action that no rule matches goes to a person.
# L0 runs; L1 runs and is listed; L2 needs the AI reviewer; L3 needs a person; forbidden never runs.
# Try a change with `signoff policy test` and `signoff policy explain proposals.jsonl`.

packs: [general]   # ready-made rules; add any of email, files, crm and code

rules:
  - id: small-refund
    action: example.refund
    when: args.amount > 0 && args.amount <= 50
    level: L1
    overrides: [general.money]   # which would send every refund to a person
  - id: large-refund
    action: example.refund
    when: args.amount > 50
    level: L3
    timeout: 4h
    reason: A refund over 50 needs a person.
  - id: no-wires
    action: example.wire
    level: forbidden
    reason: Agents do not send wires.
    safe_alternative: Open a ticket for the finance team.

tests:
  - proposal: {type: example.refund, args: {amount: 20}}
    expect: L1
  - proposal: {type: example.refund, args: {amount: 840}}
    expect: L3
