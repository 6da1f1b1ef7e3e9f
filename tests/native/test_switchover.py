"""The moment at which work moves from a general route to a routine."""

from types import SimpleNamespace

from turbine.native.switchover import Switchover


def test_a_routine_that_needs_compiling_waits_for_enough_work():
    switchover = Switchover(SimpleNamespace(is_ready=False), threshold=100)
    assert [switchover.should_run(40) for _ in range(4)] == [False, False, True, True]


def test_a_routine_that_is_ready_runs_at_once():
    assert Switchover(SimpleNamespace(is_ready=True), threshold=100).should_run(1)


def test_a_routine_that_becomes_ready_is_noticed():
    routine = SimpleNamespace(is_ready=False)
    switchover = Switchover(routine, threshold=100)
    assert not switchover.should_run(5)
    routine.is_ready = True
    assert switchover.should_run(10)
