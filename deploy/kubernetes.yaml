# pgfan as a sidecar. The application connects to 127.0.0.1:6432. It needs Kubernetes 1.29 or later,
# which starts a sidecar before the application and stops it after. Replace both images, then:
#
#   kubectl create secret generic app-database --from-literal=password=...
#   kubectl apply -f deploy/kubernetes.yaml
apiVersion: v1
kind: ConfigMap
metadata:
  name: pgfan
data:
  pgfan.toml: |
    upstream = "postgres://app@db.internal:5432/app"
    listen = "127.0.0.1:6432"

    [pool]
    # Each replica has a pool of its own.
    max_connections = 20
    max_helpers = 8

    [metrics]
    listen = "*:9432"

    [log]
    format = "json"
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: app
spec:
  replicas: 2
  selector:
    matchLabels: {app: app}
  template:
    metadata:
      labels: {app: app}
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "9432"
    spec:
      # The application's own time to stop, plus shutdown_timeout.
      terminationGracePeriodSeconds: 60
      initContainers:
        - name: pgfan
          image: pgfan:0.1.0
          restartPolicy: Always
          args: [--config, /etc/pgfan/pgfan.toml]
          env:
            - {name: PGFAN_PASSWORD_FILE, value: /run/secrets/database/password}
          ports:
            - {name: metrics, containerPort: 9432}
          startupProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 1
            failureThreshold: 30
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 5
          resources:
            requests: {cpu: 100m, memory: 64Mi}
          securityContext:
            runAsNonRoot: true
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
          volumeMounts:
            - {name: config, mountPath: /etc/pgfan, readOnly: true}
            - {name: password, mountPath: /run/secrets/database, readOnly: true}
            # Large results under pgfan.independent wait in temporary files.
            - {name: scratch, mountPath: /tmp}
      containers:
        - name: app
          image: your-application
          env:
            - {name: DATABASE_URL, value: "postgres://app@127.0.0.1:6432/app"}
            - name: PGPASSWORD
              valueFrom:
                secretKeyRef: {name: app-database, key: password}
      volumes:
        - name: config
          configMap: {name: pgfan}
        - name: password
          secret: {secretName: app-database}
        - name: scratch
          emptyDir: {}
