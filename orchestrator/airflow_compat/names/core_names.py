"""Airflow's import paths for DAGs, tasks, groups and their context. `lookup.py` has the format."""

_PYTHON = "operators.python operators.python_operator providers.standard.operators.python"
_DEFINITIONS = "sdk.definitions"
_OPERATOR = "models.baseoperator sdk.bases.operator"

NAMES: dict[str, str] = {
    # DAGs
    f". models models.dag sdk {_DEFINITIONS}.dag": "authoring.dag.dag:DAG",
    f"decorators models.dag sdk {_DEFINITIONS}.dag {_DEFINITIONS}.decorators": (
        "authoring.dag.dag:dag"
    ),
    f"models.param {_DEFINITIONS}.param": "authoring.params:DagParam",
    "models models.dagbag dag_processing.dagbag": "runtime.loading.dag_bag:DagBag",
    "utils.dag_cycle_tester": "authoring.graph.task_graph:check_cycle,test_cycle=check_cycle",
    "models.dag": (
        "airflow_compat.shims.utils:DagContext airflow_compat.shims.database:get_last_dagrun"
    ),
    "utils.task_group": "airflow_compat.shims.utils:TaskGroupContext",
    f"sdk {_DEFINITIONS}.context utils.dag_parsing_context": (
        "authoring.context.task_context:get_parsing_context"
    ),
    "security.permissions": (
        "authoring.dag.access_control:ACTION_CAN_READ,ACTION_CAN_EDIT,ACTION_CAN_CREATE,"
        "ACTION_CAN_DELETE,ACTION_CAN_ACCESS_MENU,DEPRECATED_ACTION_CAN_DAG_READ,"
        "DEPRECATED_ACTION_CAN_DAG_EDIT,DAG_ACTIONS,RESOURCE_DAG,RESOURCE_DAG_RUN"
    ),
    # Tasks
    f"models sdk {_OPERATOR}": "authoring.tasks.base_operator:BaseOperator",
    "models models.operator sdk.types": "authoring.tasks.base_operator:Operator=BaseOperator",
    f"models models.mappedoperator {_DEFINITIONS}.mappedoperator": (
        "authoring.tasks.mapped_operator:MappedOperator,OperatorPartial"
    ),
    f". models.xcom_arg sdk {_DEFINITIONS}.xcom_arg": "authoring.tasks.xcom_arg:XComArg",
    f"models.xcom_arg {_DEFINITIONS}.xcom_arg": "authoring.tasks.xcom_arg:PlainXComArg",
    "operators.empty providers.standard.operators.empty": "operators.empty:EmptyOperator",
    "operators.dummy operators.dummy_operator": (
        "operators.empty:EmptyOperator,DummyOperator=EmptyOperator"
    ),
    _PYTHON: "operators.python.operators:PythonOperator,BranchPythonOperator,ShortCircuitOperator",
    "sdk sdk.bases.branch operators.branch operators.branch_operator "
    "providers.standard.operators.branch": ("operators.branching:BaseBranchOperator,BranchMixIn"),
    "sdk sdk.bases.skipmixin models models.skipmixin providers.standard.utils.skipmixin": (
        "operators.branching:SkipMixin"
    ),
    "utils utils.decorators": "authoring.tasks.default_args:apply_defaults",
    f"utils.operator_resources {_DEFINITIONS}.operator_resources": (
        "authoring.tasks.resources:Resources"
    ),
    # Decorators
    f"decorators sdk {_DEFINITIONS}.decorators": "operators.decorators.task:task,setup,teardown",
    "operators.python": "operators.decorators.task:task",
    f"decorators decorators.task_group sdk {_DEFINITIONS}.decorators "
    f"{_DEFINITIONS}.decorators.task_group": "authoring.tasks.task_group_decorator:task_group",
    "decorators.base sdk.bases.decorator": (
        "operators.python.decorated:DecoratedOperator "
        "operators.decorators.task:task_decorator_factory "
        "operators.decorators.task_function:Task=TaskFunction,TaskDecorator=TaskFunction"
    ),
    f"decorators.setup_teardown {_DEFINITIONS}.decorators.setup_teardown": (
        "authoring.graph.setup_teardown:context_wrapper "
        "operators.decorators.task:setup_task=setup,teardown_task=teardown"
    ),
    # Order
    f"sdk {_OPERATOR} utils.helpers": (
        "authoring.graph.dependencies:chain,chain_linear,cross_downstream"
    ),
    f"sdk {_DEFINITIONS}.edges utils.edgemodifier": (
        "authoring.graph.dependencies:Label,EdgeModifier=Label"
    ),
    f"sdk {_DEFINITIONS}.taskgroup utils.task_group": "authoring.graph.task_group:TaskGroup",
    "models.taskmixin": (
        "authoring.graph.dependencies:DependencyMixin=Linkable,DAGNode=Linkable,TaskMixin=Linkable"
    ),
    "sdk utils.trigger_rule task.trigger_rule": "authoring.states:TriggerRule",
    "sdk utils.weight_rule task.weight_rule": "authoring.states:WeightRule",
    # A running task
    f"sdk {_DEFINITIONS}.context {_PYTHON}": "authoring.current:get_current_context",
    f"sdk {_DEFINITIONS}.context utils.context models.taskinstance": (
        "authoring.context.task_context:Context"
    ),
    "utils.context": "authoring.context.task_context:context_merge",
    "utils.operator_helpers sdk.execution_time.context": (
        "authoring.context.task_context:context_to_airflow_vars"
    ),
    "utils.operator_helpers sdk.bases.decorator": "authoring.context.callables:determine_kwargs",
    "utils.operator_helpers": "authoring.context.callables:make_kwargs_callable",
    "models models.taskinstance sdk": "authoring.context.task_instance:TaskInstance",
    "models.taskinstance models.taskinstancekey sdk.types": (
        "authoring.context.task_instance:TaskInstanceKey"
    ),
    "sdk.types": (
        "authoring.context.task_instance:RuntimeTaskInstanceProtocol=TaskInstance "
        "authoring.context.dag_run:DagRunProtocol=DagRun"
    ),
    "models models.dagrun": "authoring.context.dag_run:DagRun",
    "utils.state": "authoring.states:State",
    "sdk utils.state": "authoring.states:DagRunState,TaskInstanceState",
    "utils.types": "authoring.states:DagRunType",
    f"utils.types {_DEFINITIONS}._internal.types": "authoring.sentinel:NOTSET,ArgNotSet,is_arg_set",
    "models.xcom utils.xcom": "core.records:XCOM_RETURN_KEY=RETURN_KEY",
    f"sdk {_DEFINITIONS}.template utils.template": "authoring.templates.rendering:literal",
    "utils.log.logging_mixin": "authoring.logs:LoggingMixin",
    "utils.log.secrets_masker sdk.log sdk.execution_time.secrets_masker": (
        "airflow_compat.shims.utils:mask_secret"
    ),
    # Exceptions
    ".": "authoring.exceptions:AirflowException",
    "exceptions sdk.exceptions providers.standard.exceptions": "authoring.exceptions:*",
    # Extensions
    "triggers.base": (
        "authoring.extensions.triggers:BaseTrigger,TriggerEvent,"
        "StartTriggerArgs,"
        "BaseTaskEndEvent,TaskSuccessEvent,TaskFailedEvent,TaskSkippedEvent"
    ),
    "triggers.temporal providers.standard.triggers.temporal": (
        "operators.sensors.time_triggers:DateTimeTrigger,TimeDeltaTrigger"
    ),
    "sdk sdk.bases.notifier notifications.basenotifier": (
        "authoring.extensions.notifiers:BaseNotifier"
    ),
    "sdk sdk.bases.operatorlink models models.baseoperator models.baseoperatorlink": (
        "authoring.tasks.base_operator:BaseOperatorLink"
    ),
    # Helpers
    "version": "airflow_compat.shims.utils:version",
    "utils.helpers": (
        "airflow_compat.shims.utils:chunks,exactly_one,at_most_one,merge_dicts,prune_dict,"
        "is_container,as_tuple,as_flattened_list"
    ),
    "configuration": (
        "airflow_compat.shims.utils:AIRFLOW_HOME,get_airflow_home,"
        "get,getboolean,getfloat,getint,getsection,has_option"
    ),
    "utils.module_loading sdk.module_loading": "airflow_compat.shims.utils:import_string",
    "settings": "airflow_compat.shims.utils:AIRFLOW_HOME,DAGS_FOLDER,PLUGINS_FOLDER,TIMEZONE",
    # For type hints
    "models.abstractoperator sdk.definitions._internal.abstractoperator": (
        "airflow_compat.shims.utils:TaskStateChangeCallback=Callback "
        "authoring.tasks.base_operator:AbstractOperator=BaseOperator"
    ),
    f"models.dag {_DEFINITIONS}.dag": (
        "airflow_compat.shims.utils:DagStateChangeCallback=Callback,ScheduleArg=Anything"
    ),
    f"{_DEFINITIONS}.taskgroup utils.task_group": (
        "authoring.graph.task_group:MappedTaskGroup=TaskGroup"
    ),
    f"decorators {_DEFINITIONS}.decorators": (
        "operators.decorators.task_function:TaskDecorator=TaskFunction"
    ),
    # The database: these import, and refuse to be queried
    "settings utils.session": "airflow_compat.shims.database:Session",
    "utils.session utils.db": (
        "airflow_compat.shims.database:create_session,provide_session,NEW_SESSION"
    ),
    "utils.db": "airflow_compat.shims.database:initdb,resetdb=initdb,upgradedb=initdb",
    "models models.dag": "airflow_compat.shims.database:DagModel,DagTag",
    "models models.xcom sdk.execution_time.xcom": "airflow_compat.shims.database:XCom",
    "models models.log": "airflow_compat.shims.database:Log",
    "models models.slamiss": "airflow_compat.shims.database:SlaMiss",
    "models models.pool": "airflow_compat.shims.database:Pool",
    "models models.taskfail": "airflow_compat.shims.database:TaskFail",
    "models models.taskreschedule": "airflow_compat.shims.database:TaskReschedule",
    "models models.errors": (
        "airflow_compat.shims.database:ImportError=ParseImportError,ParseImportError"
    ),
    "models models.renderedtifields": (
        "airflow_compat.shims.rendered_fields:RenderedTaskInstanceFields"
    ),
    "models models.taskinstance": "airflow_compat.shims.database:clear_task_instances",
    "jobs.job": "airflow_compat.shims.database:Job",
    "api.common.trigger_dag api.common.experimental.trigger_dag": (
        "airflow_compat.shims.database:trigger_dag"
    ),
}
