# The page, inside the cluster only.
apiVersion: v1
kind: Service
metadata:
  name: feedworth-page
spec:
  selector: {app.kubernetes.io/name: feedworth, app.kubernetes.io/component: aggregator}
  ports:
    - {name: http, port: 8000, targetPort: http}
---
# A name for every process, ready or not, as deploy/prometheus/prometheus.yml expects.
apiVersion: v1
kind: Service
metadata:
  name: feedworth
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {app.kubernetes.io/name: feedworth}
  ports:
    - {name: http, port: 8000, targetPort: http}
