"""What `orchestrator tasks replay` reads of one try of a task."""

import json
from typing import Annotated, Any

import msgspec
from fastapi import APIRouter, Depends, Response

from orchestrator.core import struct_json
from orchestrator.core.errors import BadInput
from orchestrator.core.records import UNMAPPED
from orchestrator.protocol.replay import WITHHELD_HEADER, ReplayQuestion
from orchestrator.services.replays import replay_files, replay_inputs, replayed_tries
from orchestrator.services.replays.replayed_tries import TryName
from orchestrator.web.auth.callers import Viewer
from orchestrator.web.dependencies import Attempt, ClusterDep, MapIndex

router = APIRouter(
    prefix="/dags/{dag_id}/runs/{run_id}/tasks/{task_id}/replay", include_in_schema=False
)


async def _try_name(
    dag_id: str, run_id: str, task_id: str, map_index: MapIndex = UNMAPPED, attempt: Attempt = None
) -> TryName:
    return TryName(dag_id, run_id, task_id, map_index, attempt)


Named = Annotated[TryName, Depends(_try_name)]


def _as_json(record: object) -> Response:
    return Response(struct_json.encode(record), media_type="application/json")


@router.get("")
def describe_replay(cluster: ClusterDep, caller: Viewer, name: Named) -> Response:
    """Returns the run and the version of the code that a try had."""
    return _as_json(replayed_tries.describe(cluster, caller, name))


@router.get("/files")
def read_replay_files(cluster: ClusterDep, caller: Viewer, name: Named) -> Response:
    """Returns a zip file with those files of the try's bundle that the caller may have."""
    data, remarks = replay_files.pack(cluster, caller, name)
    headers = {WITHHELD_HEADER: json.dumps(remarks)}
    return Response(data, media_type="application/zip", headers=headers)


@router.post("/answers")
def answer_replay(
    cluster: ClusterDep, caller: Viewer, name: Named, question: dict[str, Any]
) -> Response:
    """Answers a question of the replayed task, such as for XComs. It changes nothing."""
    try:
        asked = msgspec.convert(question, ReplayQuestion)
    except msgspec.ValidationError as error:
        raise BadInput(f"A replay cannot ask that: {error}.") from None
    return _as_json(replay_inputs.answer(cluster, caller, name, asked))
