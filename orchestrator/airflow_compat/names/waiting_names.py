"""Airflow's import paths for approvals, asset watchers and the task state store."""

_STANDARD = "providers.standard"
_REQUESTS = "operators.approvals.requests"
_STORES = "authoring.assets.state_stores"
_TRIGGERS = "authoring.extensions.triggers"

NAMES: dict[str, str] = {
    # Tasks that wait for a person
    f"{_STANDARD}.operators.hitl": (
        "operators.approvals.operators:HITLOperator,ApprovalOperator,HITLBranchOperator,"
        f"HITLEntryOperator {_REQUESTS}:request_input"
    ),
    f"{_STANDARD}.exceptions {_STANDARD}.operators.hitl": (
        f"{_REQUESTS}:HITLTriggerEventError,HITLTimeoutError,HITLRejectException"
    ),
    f"{_STANDARD}.triggers.hitl {_STANDARD}.operators.hitl": (
        f"{_TRIGGERS}:HITLTrigger "
        f"{_REQUESTS}:HITLTriggerEventSuccessPayload,HITLTriggerEventFailurePayload"
    ),
    "sdk.execution_time.hitl": (
        f"{_REQUESTS}:HITLUser,upsert_hitl_detail,get_hitl_detail_content_detail,"
        "update_hitl_detail_response"
    ),
    "sdk.exceptions": f"{_TRIGGERS}:TaskAwaitingInput",
    # Watchers, and the triggers and sensors that go with them
    "sdk sdk.definitions.asset": "authoring.assets.definitions:AssetWatcher",
    "triggers.base": f"{_TRIGGERS}:BaseEventTrigger",
    "triggers.shared_stream": (
        "authoring.extensions.stream_producers:SharedStreamProducer,AdvanceItem,AdvanceOutcome,"
        "AckTimeout,reject_shared_stream_event"
    ),
    f"triggers.file {_STANDARD}.triggers.file": (
        "operators.sensors.file_triggers:FileTrigger,FileDeleteTrigger,DirectoryFileDeleteTrigger"
    ),
    f"triggers.external_task {_STANDARD}.triggers.external_task": (
        "operators.sensors.run_triggers:WorkflowTrigger,DagStateTrigger"
    ),
    "triggers.external_task": "operators.sensors.run_triggers:TaskStateTrigger",
    "triggers.testing": "operators.sensors.testing_triggers:SuccessTrigger,FailureTrigger",
    f"{_STANDARD}.sensors.asset": (
        "operators.sensors.asset_events:AssetEventSensor,AssetEventTimeBound,RunStart,RunAfter,"
        "LogicalDate,DataIntervalStart,DataIntervalEnd"
    ),
    # State stores
    "sdk sdk.execution_time.context": f"{_STORES}:NEVER_EXPIRE",
    "sdk.execution_time.context": (
        f"{_STORES}:TaskStateStoreAccessor=TaskStateStore,AssetStateStoreAccessor=AssetStateStore,"
        "AssetStateStoreAccessors=AssetStateStores"
    ),
    "sdk sdk.bases.resumablejobmixin": "operators.resumable_job:ResumableJobMixin",
}
