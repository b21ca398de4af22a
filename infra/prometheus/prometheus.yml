global:
  scrape_interval: 10s
  evaluation_interval: 30s

rule_files: [alerts.yml]

scrape_configs:
  - job_name: tickertide
    static_configs:
      - targets: ["worker-1:6066", "worker-2:6066"]
  # Every container that answers to the name `feed`, however many there are.
  - job_name: tickertide-feeds
    dns_sd_configs:
      - {names: [feed], type: A, port: 9464}
