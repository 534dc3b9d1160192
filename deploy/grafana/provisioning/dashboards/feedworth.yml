apiVersion: 1
providers:
  - name: feedworth
    type: file
    options:
      path: /etc/grafana/dashboards
