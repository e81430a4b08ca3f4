def task_instance_mutation_hook(task_instance):
    if task_instance.task_id == "moved":
        task_instance.pool = "chosen"
    if task_instance.task_id == "raised":
        task_instance.priority_weight = 50


def get_dagbag_import_timeout(dag_file_path):
    return 90
