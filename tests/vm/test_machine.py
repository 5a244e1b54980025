"""What the other tests here take for granted."""

from lab import guaranteed


def test_the_guest_has_two_zones_and_pins_a_guaranteed_pod(vm):
    assert vm.sh("cat /sys/devices/system/node/node*/cpulist").stdout.split() == ["0-3", "4-7"]

    vm.run(guaranteed("wide", 4, "100Mi"))

    files = [f"/sys/fs/cgroup/cpuset.{kind}.effective" for kind in ("cpus", "mems")]
    assert vm.cluster.kubectl("exec", "wide", "--", "cat", *files).stdout.split() == ["4-7", "1"]


def test_a_command_gives_its_status_and_both_outputs(vm):
    done = vm.sh("echo 'a+b %41 &'; echo trouble >&2; exit 3", check=False)

    assert (done.returncode, done.stdout, done.stderr) == (3, "a+b %41 &\n", "trouble\n")


def test_a_background_script_ends_with_its_block(vm):
    with vm.background("sleep 4321"):
        assert vm.sh("until pidof sleep; do :; done").stdout

    assert "sleep 4321" not in vm.sh("usleep 500000; ps").stdout
