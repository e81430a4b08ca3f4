# Scrapes two servers of one cluster. Either reports all of it, so the rules take their maximum.
global:
  scrape_interval: 30s
  evaluation_interval: 30s

rule_files: [alerts.yml]

scrape_configs:
  - job_name: orchestrator
    # orchestrator tokens create prometheus --role viewer
    # orchestrator tokens grant prometheus --role viewer --all-teams
    authorization: {credentials_file: orchestrator.token}
    static_configs:
      - targets: ["server-1:8080", "server-2:8080"]
