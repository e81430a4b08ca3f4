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
      containers:
        - name: migrate
          image: orchestrator
          args: [orchestrator, db, migrate]
          envFrom:
            - configMapRef: {name: orchestrator}
            - secretRef: {name: orchestrator}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          resources:
            requests: {cpu: 100m, memory: 128Mi}
