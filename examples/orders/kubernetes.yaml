# The two roles of orders share a SQLite file, so they share a pod.
apiVersion: v1
kind: ConfigMap
metadata:
  name: orders
data:
  orders.toml: |
    http.addr = "[::]:8080"
    db.path = "/var/lib/orders/orders.db"
    log.level = "info"
---
apiVersion: v1
kind: Service
metadata:
  name: orders
spec:
  selector: { app: orders }
  ports: [{ port: 80, targetPort: 8080 }]
---
apiVersion: v1
kind: Service
metadata:
  name: orders-pods
spec:
  clusterIP: None # a StatefulSet needs a headless Service, for the DNS names of its pods
  selector: { app: orders }
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: orders
spec:
  serviceName: orders-pods
  replicas: 1
  selector:
    matchLabels: { app: orders }
  template:
    metadata:
      labels: { app: orders }
    spec:
      terminationGracePeriodSeconds: 30 # above the shutdown_timeout
      securityContext: { runAsNonRoot: true, runAsUser: 1000, fsGroup: 1000 }
      containers:
        - name: api
          image: registry.example/orders:1
          args:
            - --only=transport
            - --config=/etc/orders/orders.toml
            - --probes=[::]:9000
            - --drain-delay=5s # endpoints are removed while SIGTERM is sent, not before
          livenessProbe: { httpGet: { path: /livez, port: 9000 } }
          readinessProbe: { httpGet: { path: /readyz, port: 9000 }, periodSeconds: 2 }
          volumeMounts:
            - { name: config, mountPath: /etc/orders }
            - { name: data, mountPath: /var/lib/orders }
        - name: worker
          image: registry.example/orders:1
          args: [--only=flow, --config=/etc/orders/orders.toml, "--probes=[::]:9001"]
          livenessProbe: { httpGet: { path: /livez, port: 9001 } }
          volumeMounts:
            - { name: config, mountPath: /etc/orders }
            - { name: data, mountPath: /var/lib/orders }
      volumes:
        - { name: config, configMap: { name: orders } }
  volumeClaimTemplates:
    - metadata: { name: data }
      spec:
        accessModes: [ReadWriteOnce]
        resources: { requests: { storage: 1Gi } }
