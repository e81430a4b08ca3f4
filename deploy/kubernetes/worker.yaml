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
            - secretRef: {name: worker} # ORCHESTRATOR_TOKEN, and whatever else its tasks need
          env:
            - {name: ORCHESTRATOR_URL, value: "http://server:8080"}
            - name: ORCHESTRATOR_BROKER_URL
              valueFrom:
                secretKeyRef: {name: orchestrator, key: ORCHESTRATOR_BROKER_URL}
            - {name: ORCHESTRATOR_LOG_FORMAT, value: json}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          resources:
            # A worker stops its largest task before it gets to the limit, where the kubelet would
            # kill them all. With a smaller request, the node could run out first.
            requests: {cpu: "1", memory: 4Gi}
            limits: {memory: 4Gi}
          livenessProbe: # passes during an outage of the servers or Redis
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
