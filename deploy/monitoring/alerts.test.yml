# promtool test rules alerts.test.yml
rule_files: [alerts.yml]

tests:
  - name: two servers that report one failure raise one alert, which passes
    interval: 1m
    input_series:
      - series: orchestrator_dag_last_failure_timestamp_seconds{dag_id="etl",team="sales",instance="a"}
        values: _x5 290x40
      - series: orchestrator_dag_last_failure_timestamp_seconds{dag_id="etl",team="sales",instance="b"}
        values: _x5 290x40
    alert_rule_test:
      - {alertname: DagRunFailed, eval_time: 4m}
      - alertname: DagRunFailed
        eval_time: 6m
        exp_alerts:
          - exp_labels: {dag_id: etl, team: sales, severity: warning}
            exp_annotations: {summary: A run of etl has failed in the last 15 minutes.}
      - {alertname: DagRunFailed, eval_time: 25m}

  - name: a DAG stays failed until it succeeds or is paused, also if it never succeeded
    interval: 1m
    input_series:
      - {series: 'orchestrator_dag_last_failure_timestamp_seconds{dag_id="new",team="t"}', values: 50x70}
      - {series: 'orchestrator_dag_last_failure_timestamp_seconds{dag_id="mended",team="t"}', values: 50x70}
      - {series: 'orchestrator_dag_last_success_timestamp_seconds{dag_id="mended",team="t"}', values: 10x30 60x40}
      - {series: 'orchestrator_dag_last_failure_timestamp_seconds{dag_id="paused",team="t"}', values: 50x70}
      - {series: 'orchestrator_dag_paused{dag_id="paused",team="t"}', values: 1x70}
    alert_rule_test:
      - {alertname: DagStaysFailed, eval_time: 50m}
      - alertname: DagStaysFailed
        eval_time: 65m
        exp_alerts:
          - exp_labels: {dag_id: new, team: t, severity: critical}
            exp_annotations: {summary: "new has failed, and no run has succeeded for an hour since."}

  - name: a DAG is late after 15 minutes
    interval: 1m
    input_series:
      - {series: 'orchestrator_dag_late_seconds{dag_id="etl",team="t"}', values: 0+60x30}
    alert_rule_test:
      - {alertname: DagLate, eval_time: 15m}
      - alertname: DagLate
        eval_time: 18m
        exp_alerts:
          - exp_labels: {dag_id: etl, team: t, severity: warning}
            exp_annotations: {summary: "A run of etl is due, and has not started for 15 minutes."}

  - name: a run is slow against the DAG's own mean
    interval: 1m
    input_series:
      - series: orchestrator_dag_run_duration_seconds_count{dag_id="etl",team="t",state="success"}
        values: 0+1x21
      - series: orchestrator_dag_run_duration_seconds_sum{dag_id="etl",team="t",state="success"}
        values: 0+400x20 10000
      - series: orchestrator_dag_last_success_duration_seconds{dag_id="etl",team="t"}
        values: 400x20 2000
    alert_rule_test:
      - {alertname: DagSlow, eval_time: 20m}
      - alertname: DagSlow
        eval_time: 21m
        exp_alerts:
          - exp_labels: {dag_id: etl, team: t, severity: info}
            exp_annotations: {summary: The last run of etl took over three times its mean.}

  - name: the leader goes, and then the servers
    interval: 1m
    input_series:
      - {series: orchestrator_leader, values: 1x5 0+0x5 stale}
    alert_rule_test:
      - {alertname: OrchestratorHasNoLeader, eval_time: 7m}
      - alertname: OrchestratorHasNoLeader
        eval_time: 9m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: "No coordinator leads, so nothing starts."}
      - {alertname: OrchestratorUnreachable, eval_time: 14m}
      - alertname: OrchestratorUnreachable
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: No server gives metrics. They or Postgres are down, or the token has expired.

  - name: a queue that is only busy raises nothing
    interval: 1m
    input_series:
      - {series: 'orchestrator_queue_depth{queue="gpu"}', values: 3x15}
      - {series: 'orchestrator_slots{queue="gpu",state="busy"}', values: 0+0x15}
      - {series: 'orchestrator_slots{queue="gpu",state="free"}', values: 0+0x15}
      - {series: 'orchestrator_queue_depth{queue="default"}', values: 3x15}
      - {series: 'orchestrator_slots{queue="default",state="busy"}', values: 8x15}
      - {series: 'orchestrator_slots{queue="default",state="free"}', values: 0+0x15}
      - {series: orchestrator_unwell_workers, values: 1x15}
    alert_rule_test:
      - alertname: QueueHasNoWorker
        eval_time: 6m
        exp_alerts:
          - exp_labels: {queue: gpu, severity: critical}
            exp_annotations: {summary: "Tasks wait in the queue gpu, which no worker serves."}
      - {alertname: WorkersUnwell, eval_time: 6m}
      - alertname: WorkersUnwell
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: A worker cannot start some work. The Cluster page says why.}
