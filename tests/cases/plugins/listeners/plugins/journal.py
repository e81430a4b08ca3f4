import json
import os


def note(*entry):
    with open(os.environ["JOURNAL"], "a") as journal:
        journal.write(json.dumps(entry, default=str) + "\n")
