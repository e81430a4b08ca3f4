apiVersion: apps/v1
kind: Deployment
metadata:
  name: worker
spec:
  # No replica count, so that applying this again does not undo the autoscaler's.
  selector:
    matchLabels: {app: worker}
  template:
    metadata:
      labels: {app: worker}
    spec:
      terminationGracePeriodSeconds: 3600 # on SIGTERM, running tasks finish first
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: worker
          image: orchestrator
          args: [orchestrator, worker, --slots, "8"]
          envFrom:
            - configMapRef: {name: orchestrator}
            - secretRef: {name: orchestrator}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          resources:
            requests: {cpu: "1", memory: 1Gi}
          livenessProbe: # passes during an outage of Postgres or Redis
            exec:
              command: [orchestrator, health, worker]
            initialDelaySeconds: 30
            periodSeconds: 30
            timeoutSeconds: 10
          volumeMounts:
            - {name: home, mountPath: /var/lib/orchestrator}
      volumes:
        - name: home
          emptyDir: {}
