global:
  scrape_interval: 5s
  evaluation_interval: 15s
rule_files: [rules.yaml]
scrape_configs:
  - job_name: hwc-exporter
    static_configs:
      - targets: ["hwc-exporter:10917"]
