# Untested: no cluster has run this. Give the service account an IAM role, and name your own image.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: nixie
spec:
  serviceName: nixie
  replicas: 1 # One server to a store.
  selector:
    matchLabels: { app: nixie }
  template:
    metadata:
      labels: { app: nixie }
    spec:
      serviceAccountName: nixie
      terminationGracePeriodSeconds: 90
      securityContext: { fsGroup: 65532 }
      containers:
        - name: nixie
          image: YOUR_REGISTRY/nixie
          env:
            - { name: AWS_REGION, value: eu-west-1 }
            - { name: NIXIE__DURABLE_DATA_DIR, value: "true" }
          ports:
            - containerPort: 7878
          livenessProbe:
            httpGet: { path: /healthz, port: 7878 }
          readinessProbe:
            httpGet: { path: /readyz, port: 7878 }
          volumeMounts:
            - { name: data, mountPath: /data }
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce] # A block volume: SQLite is not safe on NFS or EFS.
        resources:
          requests: { storage: 20Gi }
---
apiVersion: v1
kind: Service
metadata:
  name: nixie
spec:
  selector: { app: nixie }
  ports:
    - port: 7878
