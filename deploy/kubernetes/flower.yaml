apiVersion: apps/v1
kind: Deployment
metadata:
  name: flower
spec:
  replicas: 1
  selector:
    matchLabels: {app: flower}
  template:
    metadata:
      labels: {app: flower}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: flower
          image: orchestrator
          args: [orchestrator, flower, --host, 0.0.0.0, --port, "5555"]
          envFrom:
            - configMapRef: {name: orchestrator}
          env:
            - {name: ORCHESTRATOR_URL, value: "http://server:8080"}
            - name: ORCHESTRATOR_BROKER_URL
              valueFrom:
                secretKeyRef: {name: orchestrator, key: ORCHESTRATOR_BROKER_URL}
            - name: ORCHESTRATOR_FLOWER_AUTH
              valueFrom:
                secretKeyRef: {name: flower, key: auth, optional: true} # none with single sign-on
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          resources:
            requests: {cpu: 100m, memory: 256Mi}
          ports:
            - {name: http, containerPort: 5555}
          readinessProbe:
            httpGet: {path: /healthcheck, port: http}
---
apiVersion: v1
kind: Service
metadata:
  name: flower
spec:
  selector: {app: flower}
  ports:
    - {name: http, port: 5555, targetPort: http}
