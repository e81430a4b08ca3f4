# Alerts about a DAG carry the labels dag_id and team, by which Alertmanager can route them.
groups:
  - name: orchestrator-dags
    rules:
      - alert: DagRunFailed
        # Not increase(), which misses a new DAG that fails before its first scrape.
        expr: time() - max by (dag_id, team) (orchestrator_dag_last_failure_timestamp_seconds) < 900
        labels: {severity: warning}
        annotations:
          summary: "A run of {{ $labels.dag_id }} has failed in the last 15 minutes."

      - alert: DagStaysFailed
        expr: |
          max by (dag_id, team) (orchestrator_dag_last_failure_timestamp_seconds)
          unless max by (dag_id, team) (orchestrator_dag_last_success_timestamp_seconds)
            > max by (dag_id, team) (orchestrator_dag_last_failure_timestamp_seconds)
          unless max by (dag_id, team) (orchestrator_dag_paused) == 1
        for: 1h
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.dag_id }} has failed, and no run has succeeded for an hour since."

      - alert: DagLate
        expr: max by (dag_id, team) (orchestrator_dag_late_seconds) > 900
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "A run of {{ $labels.dag_id }} is due, and has not started for 15 minutes."

      - alert: DagSlow
        expr: |
          max by (dag_id, team) (orchestrator_dag_last_success_duration_seconds) > 300
          and max by (dag_id, team) (orchestrator_dag_last_success_duration_seconds) > 3 * (
            max by (dag_id, team) (orchestrator_dag_run_duration_seconds_sum{state="success"})
            / max by (dag_id, team) (orchestrator_dag_run_duration_seconds_count{state="success"})
          )
        labels: {severity: info}
        annotations:
          summary: "The last run of {{ $labels.dag_id }} took over three times its mean."

  - name: orchestrator-cluster
    rules:
      - alert: OrchestratorUnreachable
        expr: absent(orchestrator_leader)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "No server gives metrics. They or Postgres are down, or the token has expired."

      - alert: OrchestratorHasNoLeader
        expr: max(orchestrator_leader) == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "No coordinator leads, so nothing starts."

      - alert: QueueHasNoWorker
        expr: |
          max by (queue) (orchestrator_queue_depth) > 0
          and sum by (queue) (max by (queue, state) (orchestrator_slots)) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "Tasks wait in the queue {{ $labels.queue }}, which no worker serves."

      - alert: WorkersUnwell
        expr: max(orchestrator_unwell_workers) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "A worker cannot start some work. The Cluster page says why."
