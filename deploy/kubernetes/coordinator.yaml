apiVersion: apps/v1
kind: Deployment
metadata:
  name: coordinator
spec:
  replicas: 2 # one leads, one stands by
  selector:
    matchLabels: {app: coordinator}
  template:
    metadata:
      labels: {app: coordinator}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: coordinator
          image: orchestrator
          args: [orchestrator, coordinator]
          envFrom:
            - configMapRef: {name: orchestrator}
          env:
            - name: ORCHESTRATOR_DATABASE_URL
              valueFrom:
                secretKeyRef: {name: orchestrator, key: ORCHESTRATOR_DATABASE_URL}
            - name: ORCHESTRATOR_BROKER_URL
              valueFrom:
                secretKeyRef: {name: orchestrator, key: ORCHESTRATOR_BROKER_URL}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          resources:
            requests: {cpu: 500m, memory: 256Mi}
          livenessProbe: # passes during an outage of Postgres or Redis
            exec:
              command: [orchestrator, health, coordinator]
            initialDelaySeconds: 30
            periodSeconds: 30
            timeoutSeconds: 10
