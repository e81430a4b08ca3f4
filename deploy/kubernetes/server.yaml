apiVersion: apps/v1
kind: Deployment
metadata:
  name: server
spec:
  replicas: 2
  selector:
    matchLabels: {app: server}
  template:
    metadata:
      labels: {app: server}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: server
          image: orchestrator
          args: [orchestrator, server, --host, 0.0.0.0, --port, "8080"]
          envFrom:
            - configMapRef: {name: orchestrator}
            - secretRef: {name: orchestrator}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          resources:
            requests: {cpu: 250m, memory: 256Mi}
          ports:
            - {name: http, containerPort: 8080}
          readinessProbe: # needs only Postgres: a worker cannot start until a server is ready
            httpGet: {path: /health, port: http}
            timeoutSeconds: 10
---
apiVersion: v1
kind: Service
metadata:
  name: server
spec:
  selector: {app: server}
  ports:
    - {name: http, port: 8080, targetPort: http}
