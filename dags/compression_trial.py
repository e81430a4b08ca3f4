"""Task groups: the same two steps for each of three codecs, then a comparison."""

import base64
import importlib
import json
from datetime import datetime

from airflow.sdk import DAG, TaskGroup, task

CODECS = ["bz2", "gzip", "lzma"]


@task
def make_sample():
    return json.dumps([{"id": number, "square": number**2} for number in range(2000)])


@task
def pack(codec, text):
    packed = importlib.import_module(codec).compress(text.encode())
    return base64.b64encode(packed).decode()


@task
def verify(codec, packed, text):
    data = base64.b64decode(packed)
    if importlib.import_module(codec).decompress(data).decode() != text:
        raise ValueError(f"{codec} did not give the sample back.")
    return {"codec": codec, "ratio": round(len(text) / len(data), 2)}


@task
def pick_best(results):
    for result in results:
        print(f"{result['codec']}: {result['ratio']} times smaller")
    return max(results, key=lambda result: result["ratio"])["codec"]


with DAG(
    "compression_trial",
    description="Finds the codec that packs a sample best",
    schedule=None,
    start_date=datetime(2025, 1, 1),
    tags=["example"],
):
    sample = make_sample()
    results = []
    with TaskGroup("trials"):
        for codec in CODECS:
            with TaskGroup(codec):
                results.append(verify(codec, pack(codec, sample), sample))
    pick_best(results)
