# Whoever runs it puts the path of a file in the place of FLAG_PATH.
from airflow.providers.standard.triggers.file import FileDeleteTrigger
from airflow.sdk import DAG, Asset, AssetWatcher, task


def watched(name):
    trigger = FileDeleteTrigger(filepath="FLAG_PATH", poke_interval=0.05)
    return Asset(name, uri=f"x-flags://{name}", watchers=[AssetWatcher(name, trigger)])


# Two assets have equal triggers, and two DAGs wait for them.
for dag_id, schedule in {
    "flag_file_one": [watched("flag_a")],
    "flag_file_both": watched("flag_a") & watched("flag_b"),
}.items():
    with DAG(dag_id, schedule=schedule, is_paused_upon_creation=False):

        @task
        def read(triggering_asset_events=None, dag_run=None):
            events = (e for each in triggering_asset_events.values() for e in each)
            facts = (
                [e.asset.name, e.asset.uri, e.extra, e.source_dag_id, e.source_task_id]
                for e in events
            )
            return [dag_run.run_type, sorted(facts)]

        read()
