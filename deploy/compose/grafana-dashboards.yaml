apiVersion: 1
providers:
  - name: hwc-exporter
    type: file
    options:
      path: /etc/grafana/dashboards
