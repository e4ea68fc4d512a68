#!/bin/sh
# Writes the .env that compose.yaml reads, with new random secrets.
set -euC # -C: an existing .env is never replaced, since the topics cannot be read without its signing key
umask 077
for name in SIGNOFF_SIGNING_KEY SIGNOFF_METRICS_TOKEN SIGNOFF_AGENT_KEY SIGNOFF_PERSON_TOKEN GRAFANA_PASSWORD; do
  secret=$(od -An -N32 -tx1 /dev/urandom | tr -d ' \n')
  echo "$name=$secret"
done >"$(dirname "$0")/.env"
