from datetime import timedelta

from airflow.providers.standard.operators.bash import BashOperator
from airflow.sdk import DAG, task

with DAG("bash_tasks", params={"folder": "", "name": "$(echo injected); 'x'"}):

    def bash(task_id, command, **options):
        BashOperator(task_id=task_id, bash_command=command, **options)

    bash("template_file", "scripts/dated.sh")
    bash("long_script", "true\n" * 50_000 + "echo reached the end")
    bash("bad_bytes", r"printf 'a\xff\0b'")
    bash("latin_1", r"printf 'caf\xe9'", output_encoding="latin-1")
    bash(
        "line_in_pieces", "echo first; head -c 200000 /dev/zero | tr '\\0' x", output_processor=len
    )
    bash("text_in_env", 'echo "$NAME"', env={"NAME": "{{ params.name }}"})
    bash("killed", "kill -9 $$")
    bash(
        "timed_out",
        "trap 'touch cleaned_up; exit' TERM; sleep 600 & echo $! > child; wait",
        cwd="{{ params.folder }}",
        execution_timeout=timedelta(seconds=8),
    )

    @task.bash
    def decorated_file():
        return "scripts/dated.sh"

    @task.bash
    def decorated_argument(name):
        return f"echo {name} given"

    decorated_file()
    decorated_argument("not_a_template.sh")
