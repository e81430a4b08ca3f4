from airflow.sdk import DAG, task

with DAG("logged_to_s3"):

    @task(queue="logging")
    def greet():
        print("Grüße")

    greet()
