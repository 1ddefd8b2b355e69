apiVersion: 1
datasources:
  - {name: Prometheus, uid: clutterlib-prometheus, type: prometheus, access: proxy, url: "http://127.0.0.1:9090"}
