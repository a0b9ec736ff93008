"""Watching a server from outside."""

import itertools
import time

from prometheus_client.parser import text_string_to_metric_families


def until(condition):
    for _ in range(6_000):
        if condition():
            return
        time.sleep(0.01)
    raise AssertionError("It never happened.")


def metric(client, name, **labels):
    samples = itertools.chain(
        *(family.samples for family in text_string_to_metric_families(client.get("/metrics").text))
    )
    return sum(
        sample.value
        for sample in samples
        if sample.name == name and labels.items() <= sample.labels.items()
    )
