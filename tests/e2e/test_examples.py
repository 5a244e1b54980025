"""The programs in examples/, as cargo built them."""

from lab import listed_pod, run
from lab.programs import built


def test_free_cpus_prints_each_zone(scripted):
    scripted.set_pods([listed_pod("db", cpus=[1, 2])])

    lines = run(built("examples/free_cpus"), scripted.dir, scripted.sysfs).stdout.splitlines()

    assert lines[:2] == ["node-0 (CPUs 0-7): 5 of 7 free", "node-1 (CPUs 8-15): 8 of 8 free"]


def test_zone_pressure_names_the_job_to_evict():
    printed = run(built("examples/zone_pressure")).stdout

    assert printed == "zone1|gpu-memory: 22 requested, 16 to lend\nevict embed\n"
