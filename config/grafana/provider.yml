apiVersion: 1
providers:
  - name: sinkd
    type: file
    options:
      path: /etc/grafana/dashboards
