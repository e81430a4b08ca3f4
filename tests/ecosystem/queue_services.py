"""Serves AWS and Kafka on loopback, in the bundle's Python, and carries out a command a line."""

import json
import sys

import boto3
from confluent_kafka import Producer
from moto.server import ThreadedMotoServer

(moto := ThreadedMotoServer("127.0.0.1", 0, verbose=False)).start()
url = f"http://127.0.0.1:{moto.get_host_and_port()[1]}"
session = boto3.Session("fake-id", "fake-key", region_name="us-east-1")
sqs, glue = (session.client(name, endpoint_url=url) for name in ("sqs", "glue"))
queue = sqs.create_queue(QueueName="orders")["QueueUrl"]
for name in ("durable", "fleeting"):
    glue.create_job(Name=name, Role="fake", Command={"Name": "glueetl"})
kafka = Producer({"test.mock.num.brokers": 1})
(broker,) = kafka.list_topics("orders", timeout=30).brokers.values()
print(json.dumps({"aws": url, "kafka": f"{broker.host}:{broker.port}"}), flush=True)

for line in sys.stdin:
    answer = None
    match line.split():
        case ["sqs", text]:
            sqs.send_message(QueueUrl=queue, MessageBody=text)
        case ["kafka", text]:
            kafka.produce("orders", text)
            kafka.flush()
        case ["glue", job]:
            answer = len(glue.get_job_runs(JobName=job)["JobRuns"])
    print(json.dumps(answer), flush=True)
