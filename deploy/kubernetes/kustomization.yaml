# Needs the Secrets `orchestrator` and `worker`, a Postgres and a Redis; see docs/deploying.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: orchestrator
resources:
  - migrate.yaml
  - coordinator.yaml
  - server.yaml
  - worker.yaml
  - flower.yaml
  - network-policy.yaml
images:
  - name: orchestrator
    newName: registry.example.com/orchestrator
    newTag: 0.1.0
configMapGenerator:
  - name: orchestrator # for all but the workers
    literals:
      - ORCHESTRATOR_LOG_FORMAT=json
      - ORCHESTRATOR_PUBLIC_URL=http://127.0.0.1:8080
      - ORCHESTRATOR_FLOWER_URL=http://127.0.0.1:5555
