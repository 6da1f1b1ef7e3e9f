"""Checkpoints that earlier versions wrote still open."""

import json

from tests.checkpoints import everything
from tests.checkpoints.expected import VERSIONS, check_output, go_on_from


def test_on_kafka(broker, tmp_path):
    (version,) = VERSIONS  # another needs a group and topics of its own
    broker.create_topic("stored-in", 2)
    broker.create_topic("stored-out")
    everything.send(broker, everything.BEFORE + everything.AFTER)
    go_on_from(version / "kafka", tmp_path, broker.address)
    check_output([json.loads(message.value()) for message in broker.read("stored-out")])
