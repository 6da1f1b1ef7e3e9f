"""Checkpoints that earlier versions wrote still open."""

import json

import pytest
from confluent_kafka import TopicPartition

import turbine
from tests.checkpoints import everything
from tests.checkpoints.expected import VERSIONS, check_output, go_on_from


def test_on_kafka(broker, tmp_path):
    (version,) = VERSIONS  # another needs a group and topics of its own
    broker.create_topic("stored-in", 2)
    broker.create_topic("stored-out")
    everything.send(broker, everything.BEFORE + everything.AFTER)
    with broker.consumer("stored.stored-in.job") as consumer:  # as that version left its group
        offsets = [TopicPartition("stored-in", p, 1, "turbine: has state") for p in range(2)]
        consumer.commit(offsets=offsets, asynchronous=False)
    with pytest.raises(turbine.TurbineError, match="checkpoint is missing"):
        everything.app_in(tmp_path / "empty", broker.address, config=broker.settings).run(True)
    go_on_from(version / "kafka", tmp_path, broker.address, broker.settings)
    check_output([json.loads(message.value()) for message in broker.read("stored-out")])
