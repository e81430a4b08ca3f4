from airflow.sdk import dag, task


@dag(dag_id="PREFIXrevenue_report")
def revenue_report():
    @task
    def add_up():
        sales = [{"amount": 12}, {"amount": 30}]
        return sum(sale["amount"] for sale in sales)

    @task
    def publish(total):
        print(total)

    publish(add_up())


revenue_report()
