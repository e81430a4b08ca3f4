"""The limits on sizes and times. Each lies above real use, and docs/limits.md lists them."""

MB = 1024 * 1024

TASKS_PER_DAG = 50_000
MAP_LENGTH = 100_000
ID_LENGTH = 250
BACKFILL_RUNS = 10_000
CHANGED_RUNS = 10_000  # by one clear or mark of Airflow's API
CLEARED_RANGE_RUNS = 2_000  # whose preview a person waits for
CHANGED_INSTANCES = 50_000
DEADLINES_PER_DAG = 100

XCOM_BYTES = 48 * MB
CONF_BYTES = 1 * MB
VARIABLE_BYTES = 8 * MB
STATE_BYTES = 8 * MB  # one value in a task's or an asset's state store
APPROVAL_BYTES = 1 * MB  # what a task asks a person, and the answer
JSON_DEPTH = 100
MESSAGE_BYTES = 256 * MB  # from a task's process to its worker, or from a worker to the gateway
BATCH_REQUESTS = 16
WORKER_SLOTS = 1_000
WORKER_QUEUES = 100
WORKER_PROBLEMS = 1_000  # that one beat tells of
LEASE_SECONDS = (3, 3600)

LOG_HEAD_BYTES = 16 * MB
LOG_TAIL_BYTES = 1 * MB
REMOTE_LOG_BYTES = 1024 * MB
UNSTORED_LOG_BYTES = 128 * MB  # that wait in a worker's memory while no server answers
REASON_CHARS = 2_000
NOTE_CHARS = 1_000
RENDERED_FIELD_CHARS = 4_096

BUNDLE_BYTES = 100 * MB
BUNDLE_UNPACKED_BYTES = 500 * MB
BUNDLE_FILES = 50_000
REQUEST_BYTES = 16 * MB

PREVIEWS_PER_TEAM = 20  # that have yet to load
PREVIEWED_INSTANCES = 50  # of one mapped task, whose templates are rendered
PREVIEW_RENDERING_SECONDS = 300.0
PREVIEW_KEPT_SECONDS = 3600.0

LOAD_SECONDS = 30.0
SURVEY_SECONDS = 300.0  # for the migration summary of a whole folder
CALLBACK_SECONDS = 300.0
LISTENER_SECONDS = 120  # the most that one call can be allowed
REMOTE_LOG_SECONDS = 1800.0
RENDERING_SECONDS = 90.0  # for the templates of one run, which `airflow compare` asks for
CONNECTION_TEST_SECONDS = 20.0  # unless another time is asked for
LONGEST_CONNECTION_TEST_SECONDS = 60.0
TIMETABLE_SECONDS = 20.0
EXIT_SECONDS = 20.0  # for the handlers that a task registers with atexit
THREAD_SECONDS = 5.0  # for the threads that it leaves running
KILL_GRACE_SECONDS = 5.0
TRIGGER_BLOCKING_SECONDS = 5.0  # before the other triggers leave a blocked event loop
TRIGGER_SILENCE_SECONDS = 60.0  # before a process of triggers counts as hung
TRIGGER_KILL_SECONDS = 30.0  # for a trigger's on_kill() and cleanup()
