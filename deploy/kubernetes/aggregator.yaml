# The aggregator merges the workers' checkpoints, publishes the results and serves the page.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: feedworth-aggregator
spec:
  replicas: 1
  strategy: {type: Recreate}
  selector:
    matchLabels: &labels {app.kubernetes.io/name: feedworth, app.kubernetes.io/component: aggregator}
  template:
    metadata:
      labels: *labels
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false # They would set FEEDWORTH_PORT and the like.
      terminationGracePeriodSeconds: 60 # SIGTERM writes a last checkpoint.
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: feedworth
          image: feedworth
          args:
            - serve
            - --role=aggregator
            - --market=/etc/feedworth/market.toml
            - --broker=$(BROKER)
            - --host=0.0.0.0
            - --port=8000
          envFrom:
            - configMapRef: {name: feedworth}
          ports:
            - {name: http, containerPort: 8000}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            timeoutSeconds: 5
          resources:
            requests: {cpu: "1", memory: 1Gi}
            limits: {memory: 4Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: secrets, mountPath: /etc/feedworth, readOnly: true}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: secrets
          secret: {secretName: feedworth, defaultMode: 0440}
        - name: tmp
          emptyDir: {}
