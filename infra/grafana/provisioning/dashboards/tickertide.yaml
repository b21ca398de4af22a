apiVersion: 1
providers:
  - name: tickertide
    type: file
    options:
      path: /etc/grafana/dashboards
