# One worker for every 8 tasks that wait or run. Needs KEDA and the Secret `metrics`, so it is
# applied on its own; see docs/deploying.md.
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: worker
  namespace: orchestrator
spec:
  scaleTargetRef: {name: worker}
  minReplicaCount: 1 # a submission is loaded by a worker
  maxReplicaCount: 20
  advanced:
    scalingModifiers:
      # Counting running tasks too keeps busy workers when the queue is empty.
      formula: waiting + running
      target: "8" # the worker's --slots
      metricType: AverageValue
  triggers:
    - name: waiting
      type: metrics-api
      authenticationRef: {name: metrics}
      metadata:
        url: http://server.orchestrator.svc:8080/metrics
        authMode: bearer
        format: prometheus
        valueLocation: orchestrator_queue_depth{queue="default"}
    - name: running
      type: metrics-api
      authenticationRef: {name: metrics}
      metadata:
        url: http://server.orchestrator.svc:8080/metrics
        authMode: bearer
        format: prometheus
        valueLocation: orchestrator_slots{queue="default",state="busy"}
---
apiVersion: keda.sh/v1alpha1
kind: TriggerAuthentication
metadata:
  name: metrics
  namespace: orchestrator
spec:
  secretTargetRef:
    - {parameter: token, name: metrics, key: token}
