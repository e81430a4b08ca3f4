# The services exit, and are restarted, until this has run.
apiVersion: batch/v1
kind: Job
metadata:
  name: migrate
spec:
  ttlSecondsAfterFinished: 60 # a Job cannot be changed, so it makes way for the next
  template:
    spec:
      restartPolicy: OnFailure
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      initContainers:
        - name: migrate
          image: orchestrator
          args: [orchestrator, db, migrate]
          env:
            - name: ORCHESTRATOR_DATABASE_URL
              valueFrom:
                secretKeyRef: {name: orchestrator, key: ORCHESTRATOR_DATABASE_URL}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          resources:
            requests: {cpu: 100m, memory: 128Mi}
      containers:
        - name: worker-token
          image: orchestrator
          args: [orchestrator, tokens, register, kubernetes-workers]
          env:
            - name: ORCHESTRATOR_DATABASE_URL
              valueFrom:
                secretKeyRef: {name: orchestrator, key: ORCHESTRATOR_DATABASE_URL}
            - name: ORCHESTRATOR_TOKEN
              valueFrom:
                secretKeyRef: {name: worker, key: ORCHESTRATOR_TOKEN}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          resources:
            requests: {cpu: 100m, memory: 128Mi}
