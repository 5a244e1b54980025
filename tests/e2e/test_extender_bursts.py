"""A slice of the long runs in extender_bursts.py."""

from extender_bursts import play


def test_no_pod_is_refused_or_left_waiting_in_bursts_with_faults(cluster):
    tally = play(cluster, seed=0, nodes=2, faults=[None, "extender", "leader"])

    assert tally.mistakes == []
    assert tally.counts["admitted"] >= 10 and tally.counts["pending pods offered"] >= 3, tally
