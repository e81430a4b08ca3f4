"""Large messages arrive whole, and with few copies."""

import asyncio
import json
import socket
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from datetime import date

import msgspec
import pytest

from orchestrator.process.channel import MessageReader, frame, frame_around
from orchestrator.process.large_messages import LARGE_BYTES, consume
from orchestrator.protocol import xcom_codec
from orchestrator.protocol.questions import Answer
from orchestrator.web.json_bodies import streamed_json

LARGE = "x" * 4 * LARGE_BYTES


def test_a_large_message_between_small_ones_is_held_twice_only_while_it_is_decoded():
    data = frame("before") + frame(LARGE) + frame("after")
    ours, theirs = socket.socketpair()
    with ours, theirs, ThreadPoolExecutor(1) as sender:
        sender.submit(theirs.sendall, data)
        reader, received = MessageReader(ours), []
        tracemalloc.start()
        try:
            while len(received) < 3:
                if (body := reader.take()) is None:
                    reader.fill()
                else:
                    received.append(consume(msgspec.json.decode, body))
                    assert tracemalloc.get_traced_memory()[0] < 1.2 * len(LARGE)
            _, peak = tracemalloc.get_traced_memory()
        finally:
            tracemalloc.stop()
    assert received == ["before", LARGE, "after"] and peak < 2.3 * len(LARGE)


@pytest.mark.parametrize("value", [None, [1], LARGE], ids=["null", "small", "large"])
def test_a_frame_in_pieces_is_the_same_frame(value):
    raw = msgspec.Raw(json.dumps(value).encode())
    assert b"".join(frame_around({"type": "Answer", "value": None}, raw)) == frame(Answer(raw))


@pytest.mark.parametrize(
    "value",
    ['é "', [1, {"a": 2.5}], {"$type": 1}, (date(2024, 1, 2), float("nan")), "\ud800"],
    ids=ascii,
)
def test_an_xcom_as_json_is_what_people_are_shown(value):
    text = xcom_codec.encode(value)
    assert json.loads(xcom_codec.to_plain_json(text)) == xcom_codec.to_plain(text)


def test_a_text_that_is_no_value_does_not_become_part_of_an_answer():
    with pytest.raises(json.JSONDecodeError):
        xcom_codec.to_plain_json('1, "state": "success"')


def test_the_large_values_of_an_answer_are_read_only_as_they_are_sent():
    read = []

    def reader(value):
        return lambda: read.append(value) or json.dumps(value)

    async def body():
        response = streamed_json({"a": reader(LARGE), "b": 1, "c": [reader(None)]})
        return [(piece, len(read)) async for piece in response.body_iterator]

    pieces, counts = zip(*asyncio.run(body()), strict=True)
    assert json.loads("".join(pieces)) == {"a": LARGE, "b": 1, "c": [None]}
    assert counts[:2] == (0, 1) and max(map(len, pieces)) <= LARGE_BYTES
