import platform

import pytest

from orchestrator.hardware import host

MAC = "sys/class/net/eth0/address"
CPU = "processor\t: 0\nmodel name\t: Intel(R) Xeon(R)   CPU\nflags\t\t: sse avx"


def adapter(name, address, **more):
    values = {"address": address, "type": 1, "addr_assign_type": 0, "device/vendor": "0x8086", **more}
    return {f"sys/class/net/{name}/{key}": value for key, value in values.items()}


@pytest.fixture
def identity(files, monkeypatch):
    """The id of one machine, after the changes given."""
    monkeypatch.setattr(platform, "node", lambda: "node1.cluster")
    files({"etc/machine-id": "1111", **adapter("eth0", "b8:00:00:00:00:01")})
    return lambda changes=(): files(dict(changes)) and host.describe(0).id


@pytest.mark.parametrize("difference", [{"etc/machine-id": "2222"}, {MAC: "b8:00:00:00:00:02"}])
def test_namesakes_and_clones_are_different_hosts(identity, difference):
    assert identity() != identity(difference)


@pytest.mark.parametrize(
    "change",
    [
        {"sys/class/dmi/id/product_uuid": "readable by root alone"},
        {"sys/class/net/docker0/address": "02:00:00:00:00:00", "sys/class/net/docker0/type": 1},
        adapter("wlan0", "00:00:00:00:00:09", phy80211=""),
        adapter("eth0v1", "00:00:00:00:00:09", **{"device/physfn": ""}),
        adapter("eth1", "00:00:00:00:00:09", addr_assign_type=1),
        adapter("eth0", "02:02:02:02:02:02", addr_assign_type=3)
        | {"sys/class/net/eth0/bonding_slave/perm_hwaddr": "b8:00:00:00:00:01"},
    ],
)
def test_the_id_outlasts_users_and_passing_adapters(identity, change):
    assert identity() == identity(change)


def test_the_id_outlasts_a_restart_of_wsl(identity):
    assert identity({"proc/sys/kernel/osrelease": "6.6-microsoft-standard-WSL2"}) == identity({MAC: "00:15"})
    assert (host.describe(0).wsl, host.describe(0).virtualisation) == (True, "WSL2")


def test_slurm_nodes_on_one_machine_are_two_hosts(identity, monkeypatch):
    outside_a_job = identity()
    monkeypatch.setenv("SLURMD_NODENAME", "node1")
    assert identity() == outside_a_job
    monkeypatch.setenv("SLURMD_NODENAME", "node2")
    assert identity() != outside_a_job
    assert host.describe(0).name == "node2"


@pytest.mark.parametrize(
    ("vendor", "product", "instance_type"),
    [("Amazon EC2", "g4dn.xlarge", "g4dn.xlarge"), ("Google", "Google Compute Engine", None)],
)
def test_a_rented_host_is_described_from_dmi(files, vendor, product, instance_type):
    dmi = {"sys/class/dmi/id/sys_vendor": vendor, "sys/class/dmi/id/product_name": product}
    files({"proc/cpuinfo": f"{CPU} hypervisor", ".dockerenv": "", **dmi})
    found = host.describe(1)
    assert (found.instance_type, found.cpu_model) == (instance_type, "Intel(R) Xeon(R) CPU")
    assert found.virtualisation == f"container in virtual machine ({vendor})"


def test_bare_metal_is_told_from_not_knowing(files):
    assert host.describe(0).virtualisation is None
    files({"proc/cpuinfo": CPU})
    assert host.describe(0).virtualisation == "none"


@pytest.mark.parametrize(
    ("membership", "limits", "cores"),
    [
        ("0::/a/b", {"a/b/cpu.max": "max 100000"}, None),
        ("0::/a/b", {"a/b/cpu.max": "400000 100000", "a/cpu.max": "150000 100000"}, 1.5),
        ("0::/", {"cpu.max": "50000 100000"}, 0.5),
        ("3:cpu,cpuacct:/docker/x", {"cpu/cpu.cfs_quota_us": 200000, "cpu/cpu.cfs_period_us": 100000}, 2),
        ("3:cpu:/\n0::/", {"cpu/cpu.cfs_quota_us": -1, "cpu/cpu.cfs_period_us": 100000}, None),
    ],
)
def test_the_quota_is_the_tightest_above_this_process(files, membership, limits, cores):
    files({"proc/self/cgroup": membership} | {f"sys/fs/cgroup/{name}": text for name, text in limits.items()})
    assert host.describe(0).cpu_quota == cores


@pytest.mark.parametrize(
    ("name", "machine", "cpu", "reason"),
    [
        ("Darwin", "arm64", "", "--host"),
        ("Linux", "aarch64", "", "x86-64"),
        ("Linux", "x86_64", "flags : sse avx2like", "AVX"),
    ],
)
def test_a_system_that_cannot_run_trials_says_why(files, monkeypatch, name, machine, cpu, reason):
    files({"proc/cpuinfo": cpu})
    monkeypatch.setattr(platform, "system", lambda: name)
    monkeypatch.setattr(platform, "machine", lambda: machine)
    assert reason in host.unfit()
