from pathlib import Path

import yaml

RATES = yaml.safe_load((Path(__file__).parent / "rates.yaml").read_text())


def convert(order):
    return order["amount"] * RATES[order["currency"]]
