apiVersion: 1
providers:
  - name: twinsign
    type: file
    options:
      path: /dashboards
