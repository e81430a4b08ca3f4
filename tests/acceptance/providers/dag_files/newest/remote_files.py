from airflow.providers.sftp.operators.sftp import SFTPOperator
from airflow.providers.ssh.operators.ssh import SSHOperator
from airflow.sdk import DAG, task

with DAG("remote_files", params={"folder": ""}):
    remote = "{{ params.folder }}/sent.py"
    put = SFTPOperator(
        task_id="put", ssh_conn_id="box", local_filepath=__file__, remote_filepath=remote
    )

    @task.sftp_sensor(sftp_conn_id="box", path=remote, poke_interval=0.2)
    def arrived():
        return "seen"

    count = SSHOperator(task_id="count", ssh_conn_id="box", command=f"head -c 4 {remote}")
    put >> arrived() >> count
