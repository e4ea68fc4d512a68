global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [alerts.yml]

scrape_configs:
  - job_name: signoff
    authorization:
      credentials_file: /run/secrets/metrics_token  # the value of metrics.token
    dns_sd_configs:  # one target for each copy of each role
      - names: [gate, executor, reviewer, console]
        type: A
        port: 9464
    relabel_configs:
      - {source_labels: [__meta_dns_name], target_label: role}
