# Needs the Secret `orchestrator`, a Postgres and a Redis; see docs/deploying.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: orchestrator
resources:
  - migrate.yaml
  - coordinator.yaml
  - server.yaml
  - worker.yaml
  - flower.yaml
images:
  - name: orchestrator
    newName: registry.example.com/orchestrator
    newTag: 0.1.0
configMapGenerator:
  - name: orchestrator
    literals:
      - ORCHESTRATOR_LOG_FORMAT=json
      - ORCHESTRATOR_PUBLIC_URL=http://127.0.0.1:8080
