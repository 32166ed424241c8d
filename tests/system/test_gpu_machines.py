"""The agent on sysfs files dumped from real GPUs. Expected values are from the dumps' notes."""

import shutil

import pytest


@pytest.fixture
def sysfs(tmp_path):
    def write(name, content):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(content)

    write("devices/system/cpu/online", "0\n")
    write("devices/system/cpu/cpu0/topology/physical_package_id", "0\n")
    write("devices/system/cpu/cpu0/topology/thread_siblings_list", "0\n")
    return write


@pytest.fixture
def scrape(start_agent, wait_for, tmp_path):
    def scrape(family):
        agent = start_agent("--path.sysfs", tmp_path)
        return wait_for(family, lambda: (found := agent.scrape()).series(family) and found)

    return scrape


@pytest.mark.parametrize(
    ("dump", "watts", "scope", "energy_source", "busy", "target"),
    [
        ("lact/rx6900xt", 36, "gpu", "accumulator", 0.03, ""),
        ("lact/rx7600s", 1, "gpu", "integrated_power", 0, ""),
        ("lact/rx7800xt", 32, "gpu", "integrated_power", 0.24, ""),
        ("lact/rx9070", 49, "gpu", "integrated_power", 0.25, ""),
        ("lact/phoenix", 3.401, "socket", "integrated_power", 0, "gfx1103"),
        ("lact/strixpoint", 9.839, "socket", "integrated_power", 0.03, "gfx1150"),
        ("mangohud/gpu_metrics", 33, "gpu", "accumulator", 0.64, ""),
        # Its 100 is 1% or 100%, and it comes without the gpu_busy_percent that would tell.
        ("mangohud/gpu_metrics_apu", 18.844, "socket", "integrated_power", None, ""),
    ],
)
def test_real_tables(
    reference_data, sysfs, scrape, tmp_path, dump, watts, scope, energy_source, busy, target
):
    source = reference_data / "amdgpu" / dump
    if source.is_file():
        sysfs("class/drm/card0/device/uevent", "DRIVER=amdgpu\nPCI_SLOT_NAME=0000:03:00.0\n")
        shutil.copy(source, tmp_path / "class/drm/card0/device/gpu_metrics")
    else:
        for folder in source.iterdir():
            kind = "kfd" if folder.name == "kfd" else "drm"
            shutil.copytree(folder, tmp_path / "class" / kind / folder.name)

    found = scrape("hwc_gpu_power_watts")
    assert found.sum("hwc_gpu_power_watts", source="gpu_metrics", scope=scope) == watts
    assert found.series("hwc_gpu_energy_joules_total", source=energy_source, scope=scope)
    assert found.sum("hwc_gpu_activity_ratio", engine="gfx") == busy
    [info] = found.series("hwc_gpu_info")
    assert info.labels.get("gfx_target", "") == target
    rates = found.series("hwc_gpu_estimated_memory_bandwidth_bytes_per_second")
    expected = {"read": 2504e6, "write": 637e6} if target == "gfx1150" else {}
    assert {rate.labels["direction"]: rate.value for rate in rates} == expected


@pytest.mark.parametrize(
    ("dump", "target", "units_by_bus"),
    [
        ("k8s-device-plugin/topo-mi210-xgmi-pcie", "gfx90a", {"63": 104, "43": 104}),
        # The dump ends after the first partition of its second GPU.
        ("k8s-device-plugin/topo-mi300-cpx/topology", "gfx942", {"05": 8 * 38, "27": 38}),
        ("lact/vangogh/kfd/topology", "gfx1033", {"04": 8}),
    ],
)
def test_real_topologies(reference_data, sysfs, scrape, tmp_path, dump, target, units_by_bus):
    shutil.copytree(reference_data / "amdgpu" / dump, tmp_path / "class/kfd/kfd/topology")
    for card, bus in enumerate(units_by_bus):
        uevent = f"DRIVER=amdgpu\nPCI_SLOT_NAME=0000:{bus}:00.0\n"
        sysfs(f"class/drm/card{card}/device/uevent", uevent)

    found = [info.labels for info in scrape("hwc_gpu_info").series("hwc_gpu_info")]
    assert {labels["gfx_target"] for labels in found} == {target}
    units = {labels["pci_address"][5:7]: int(labels["compute_units"]) for labels in found}
    assert units == units_by_bus
