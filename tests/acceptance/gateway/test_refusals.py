"""What the gateway refuses. Each refusal changes nothing, and disturbs no other worker."""

import socket
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest
import requests
from support.cluster import Cluster
from support.command import wait_for
from support.faults import ALL_RAN_ONCE, outcomes
from support.probe_bundle import ProbeBundle

from orchestrator.core.errors import BadInput, Forbidden, OrchestratorError
from orchestrator.core.runs.approvals import ApprovalRequest
from orchestrator.core.scheduling.worker_health import WorkerProblem
from orchestrator.core.states import Ending
from orchestrator.protocol import questions
from orchestrator.protocol.cluster import attempts, bundles, task_data, triggers, wire
from orchestrator.protocol.cluster import background_jobs as jobs
from orchestrator.protocol.cluster.heartbeats import (
    AbandonClaims,
    Beat,
    Greet,
    SignOff,
    WorkerStatus,
)
from orchestrator.protocol.cluster.holds import AttemptHold, JobHold, TriggersHold
from orchestrator.protocol.notices import Outcome, Rendered
from workers.gateway.client import GatewayClient
from workers.worker import new_identity

BODY = """
    with DAG(ID, access_control={}):
        step("first", ["private"]) >> [step("running"), step("queued", queue="spare")]
"""
STORED = [
    "SELECT state, claim, tries, rendered, reason FROM task_instances ORDER BY id",
    "SELECT instance_id, key, value FROM xcoms ORDER BY 1",
    "SELECT count(*) FROM log_chunks WHERE data = 'forged'",
    "SELECT (SELECT count(*) FROM variables), (SELECT count(*) FROM runs), max(lock) FROM versions",
]


class HandMadeWorker:
    """Signs on as a worker does, and then sends whatever the test says."""

    def __init__(self, cluster, token, queue="spare"):
        self._client = GatewayClient(cluster.url, token)
        self.me = new_identity("hand-made", [queue], 1, 3600, self(Greet()).token_id)
        self._client.speak_for(self.me.id)
        self(Beat(self.me, WorkerStatus.CONSUMING, 1))

    def __call__(self, request):
        return self._client.send([request])[0]


@pytest.fixture(scope="module")
def scene(tmp_path_factory):
    """The team sales has workers of its own: one runs a task, and another task is queued."""
    folder = tmp_path_factory.mktemp("refusals")
    probe = ProbeBundle(folder / "probe")
    with Cluster(folder / "cluster") as cluster:
        token = cluster.new_token("sales-workers", "worker", team="sales")
        cluster.with_workers("own", ORCHESTRATOR_TOKEN=token)
        idle = HandMadeWorker(cluster, token)
        probe.hold("running")
        probe.write(BODY)
        cluster.submit(probe.bundle, "--team", "sales")
        run = cluster.trigger(probe.dag_id)
        probe.wait_for("start", task="running")
        run.wait_for("queued", state="queued")
        wait_for(lambda: "began" in run.log("running"), "its log")
        yield SimpleNamespace(cluster=cluster, probe=probe, run=run, idle=idle, token=token)
        idle(SignOff())
        cluster.with_workers("spare", queues="spare", ORCHESTRATOR_TOKEN=token)
        probe.release()
        assert outcomes(run.wait()) == ALL_RAN_ONCE
    assert "Traceback" not in cluster.services["server"].output()


@pytest.fixture(autouse=True)
def _nothing_changes(scene):
    before = [scene.cluster.sql(query) for query in STORED]
    yield
    assert [scene.cluster.sql(query) for query in STORED] == before


def post(cluster, token, body=b'[{"type": "Greet"}]', **headers):
    headers = {
        "Authorization": f"Bearer {token}",
        wire.PROTOCOL_HEADER: str(wire.PROTOCOL),
        **headers,
    }
    answer = requests.post(cluster.url + wire.PATH, data=body, headers=headers, timeout=60)
    return answer.status_code, answer.json()["detail"] if not answer.ok else None


def instance(scene, task_id, columns):
    return scene.cluster.sql(f"SELECT {columns} FROM task_instances WHERE task_id = %s", task_id)[0]


def test_only_a_live_token_of_a_worker_opens_it(scene):
    cluster = scene.cluster
    revoked, brief = cluster.new_token("revoked", "worker"), {"seconds": 0.001}
    assert post(cluster, revoked) == (200, None)
    cluster.api("DELETE", "/tokens/revoked")
    for token in (revoked, cluster.new_token("expired", "worker", **brief), "orc_unknown", ""):
        assert post(cluster, token) == (401, "The worker's token is unknown, expired or revoked.")
    for role in ("viewer", "operator", "admin"):
        status, why = post(cluster, cluster.new_token(f"some-{role}", role))
        assert status == 401 and f"has the role {role}" in why


def test_a_worker_with_a_wrong_token_says_what_it_needs_and_exits(scene):
    worker = scene.cluster.start_worker("wrong", ORCHESTRATOR_TOKEN=scene.cluster.token)
    wait_for(lambda: worker.exit_code is not None, "it to exit")
    assert worker.exit_code == 2 and "--role worker" in worker.output()


def test_a_worker_of_another_protocol_is_told_so(scene):
    status, why = post(scene.cluster, scene.token, **{wire.PROTOCOL_HEADER: "0"})
    assert status == 400 and "this worker has protocol 0" in why


def test_no_token_speaks_for_the_worker_of_another(scene):
    ((worker_id,),) = scene.cluster.sql("SELECT id FROM workers WHERE name = 'own'")
    posing = {wire.WORKER_HEADER: worker_id}
    answer = post(scene.cluster, scene.cluster.worker_token, b'[{"type": "SignOff"}]', **posing)
    assert answer[0] == 401
    with pytest.raises(Forbidden):
        scene.idle(Beat(scene.idle.me._replace(id=worker_id), WorkerStatus.DRAINING, 10**6))
    assert "own" in scene.cluster.consuming()


@pytest.mark.parametrize("team", [None, "support"])
def test_no_other_worker_can_claim_a_teams_task_though_it_has_the_message(scene, team):
    other = HandMadeWorker(scene.cluster, scene.cluster.new_token(f"w-{team}", "worker", team=team))
    assert other(attempts.ClaimAttempt(*instance(scene, "queued", "id, token"), "c", "w")) is None
    other(SignOff())


def test_nothing_is_read_or_written_without_a_claim_of_ones_own(scene):
    """The idle worker is of the right team, and even knows the other's claim."""
    instance_id, claim, run_pk = instance(scene, "running", "id, claim, run_pk")
    ((dag_version, version, digest),) = scene.cluster.sql(
        "SELECT d.id, v.id, digest FROM dag_versions d JOIN versions v ON v.id = version_id"
    )
    stolen, ids = AttemptHold(instance_id, 1, claim), scene.run.ids
    holds = (stolen, JobHold(1, claim), TriggersHold("sales"), None)
    asked = (
        questions.GetVariable("any"),
        questions.GetConnection("any"),
        questions.PullXComs(*ids, None),
        questions.FindRuns(),
        questions.ListVariableKeys(),
        questions.GetApproval(),
        questions.GetState("uri:any", "any"),
    )
    for request in (
        *(task_data.Read(question, hold) for question in asked for hold in holds),
        *(task_data.WriteVariable(hold, questions.SetVariable("new", "1")) for hold in holds),
        *(task_data.StartRun(hold, questions.TriggerRun(ids[0]), None) for hold in holds),
        *(task_data.WriteXCom(hold, "forged", "1", None) for hold in holds),
        *(task_data.WriteApproval(hold, ApprovalRequest("forged", ("a",))) for hold in holds),
        *(task_data.WriteState(hold, questions.SetState(None, "k", "1"), []) for hold in holds),
        triggers.ReportWatcherEvent(triggers.TriggerKey(1, claim), "{}", []),
        task_data.ReadMappedInput(run_pk, "first"),
        attempts.GetRun(run_pk),
        attempts.ReadHandover(stolen),
        bundles.GetDagFile(dag_version),
        bundles.GetBundleVersion(version),
        bundles.DownloadBundle(digest),
        bundles.PlanLoad(version),
        bundles.GetFileLoads(version),
        bundles.GetRevisions(version, ["any"]),
        bundles.SetLock(version, "forged==1"),
        jobs.PlanRefresh(JobHold(1, claim)),
    ):
        with pytest.raises(OrchestratorError, match=r"no claim that covers|still running"):
            scene.idle(request)
    report = attempts.ReportOutcome(
        hold=stolen,
        outcome=Outcome(Ending.SUCCESS),
        log={9: b"forged"},
        died=False,
        release=True,
        cut_short=False,
        rendered=None,
        masked_xcoms={},
        secrets=[],
    )
    for request in (
        report,
        attempts.AppendLog(stolen, {9: b"forged"}),
        attempts.SetRendered(stolen, Rendered({"forged": ""})),
        attempts.GiveBackClaim(stolen),
        attempts.ReleaseClaim(stolen, False),
        AbandonClaims(frozenset({claim})),
        triggers.FinishTrigger(triggers.TriggerKey(1, claim), None),
    ):
        assert not scene.idle(request)


@pytest.mark.parametrize(
    "body",
    [
        b"",
        b"[]",
        b"\xff\xfe",
        b'[{"type": "DropTables"}]',
        b'[{"type": "GetRun", "pk": "one"}]',
        b'[{"type": "Greet", "extra": ' + b"[" * 10**6 + b"}]",
        b"[" + b'{"type": "Greet"},' * 100 + b'{"type": "Greet"}]',
        b'[{"type": "ClaimAttempt", "instance_id": 1%s, "token": "", "claim": "", '
        b'"worker_name": ""}]' % (b"0" * 19),
    ],
    ids=range(8),
)
def test_a_malformed_message_is_refused(scene, body):
    status, _ = post(scene.cluster, scene.token, body, **{wire.WORKER_HEADER: scene.idle.me.id})
    assert status == 400 or (status == 200 and b"ClaimAttempt" in body)


def test_an_oversized_message_is_refused_before_it_is_read(scene):
    head = f"POST {wire.PATH} HTTP/1.1\r\nHost: test\r\nAuthorization: Bearer {scene.token}\r\n"
    with socket.create_connection(("127.0.0.1", scene.cluster.port), timeout=60) as connection:
        connection.sendall(
            f"{head}{wire.PROTOCOL_HEADER}: {wire.PROTOCOL}\r\n"
            f"Content-Length: {2**32}\r\n\r\n".encode()
        )
        assert b" 413 " in connection.recv(1000)


def test_a_beat_of_absurd_size_is_refused(scene):
    for problems in ([WorkerProblem("full", 1)] * 5000, [WorkerProblem("x" * 10**6)]):
        with pytest.raises(BadInput, match="at most"):
            scene.idle(Beat(scene.idle.me, WorkerStatus.CONSUMING, 2, tuple(problems)))


def test_a_bad_beat_in_a_shared_commit_fails_alone(scene):
    def beat(number):
        me = scene.idle.me._replace(slots=1 if number % 3 else 10**9)
        try:
            return scene.idle(Beat(me, WorkerStatus.CONSUMING, number)).should_drain
        except BadInput as refusal:
            return str(refusal)[:17]

    with ThreadPoolExecutor(12) as threads:
        answers = list(threads.map(beat, range(3, 93)))
    assert answers == ["A worker has 1 to", False, False] * 30
