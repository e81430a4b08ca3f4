"""Makes a worker's requests and their answers pass as JSON, and sends each of them twice.

The first answer is dropped, as a network may drop it. Each request's type is noted in a file.
"""

import os
import sys
from pathlib import Path
from typing import Union, get_args

if "worker" in sys.orig_argv:
    import msgspec

    from orchestrator.protocol.cluster.task_data import StartRun
    from orchestrator.services.workers.service import HANDLERS, WorkerService

    decode = msgspec.json.Decoder(list[Union[*HANDLERS, StartRun]]).decode
    send = WorkerService.send

    def send_as_json(self, requests):
        received = decode(msgspec.json.encode(requests))
        with Path(os.environ["REQUESTS_SEEN"]).open("a") as seen:
            seen.writelines(f"{type(request).__name__}\n" for request in received)
        if not isinstance(received[0], StartRun):
            send(self, received)
        types = [get_args(type(request).__orig_bases__[0])[0] for request in received]
        return msgspec.json.decode(msgspec.json.encode(send(self, received)), type=tuple[*types])

    WorkerService.send = send_as_json
