import pytest

from orchestrator.errors import UserError
from orchestrator.hardware import system
from orchestrator.hardware.affinity import divide_cores
from orchestrator.store.records import Device

LEFT, RIGHT, UNKNOWN = "0-3,8-11", "4-7,12-15", ""


@pytest.fixture
def divide(files, monkeypatch):
    """On two sockets of four cores, where CPU n and CPU n + 8 are one core."""
    topology = "sys/devices/system/cpu/cpu{}/topology/thread_siblings_list"
    files({topology.format(cpu): f"{cpu % 8},{cpu % 8 + 8}" for cpu in range(16)})

    def shares(places, usable=range(16)):
        monkeypatch.setattr(system, "usable_cpus", lambda: set(usable))
        files({f"sys/bus/pci/devices/0000:a{n}:00.0/local_cpulist": cpus for n, cpus in enumerate(places)})
        gpus = [
            Device(id=f"GPU-{n}", name="T4", pci_bus_id=f"00000000:A{n}:00.0") for n in range(len(places))
        ]
        return list(divide_cores(gpus).values())

    return shares


def test_each_gpu_gets_whole_cores_on_its_own_node(divide):
    assert divide([RIGHT, LEFT]) == [[4, 5, 6, 7, 12, 13, 14, 15], [0, 1, 2, 3, 8, 9, 10, 11]]


def test_shares_are_equal_even_where_cores_are_left_over(divide):
    assert divide([LEFT, LEFT, RIGHT]) == [[0, 1, 8, 9], [2, 3, 10, 11], [4, 5, 12, 13]]


def test_a_gpu_of_unknown_place_takes_what_the_others_leave(divide):
    assert divide([UNKNOWN, LEFT]) == divide([RIGHT, LEFT])


def test_shares_stay_within_the_affinity_mask(divide):
    assert divide([LEFT, RIGHT], usable=[0, 1, 2, 3]) == [[0, 1], [2, 3]]


def test_a_crowded_node_lends_from_another(divide):
    assert divide([LEFT, LEFT, RIGHT], usable=[0, 4, 5]) == [[0], [5], [4]]


def test_two_threads_of_one_core_are_too_few_for_two_gpus(divide):
    with pytest.raises(UserError, match=r"each of the 2 GPUs.*only 1 core\."):
        divide([LEFT, LEFT], usable=[0, 8])
