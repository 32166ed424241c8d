# Two NVIDIA Grace sockets: Neoverse V2, with one fabric PMU each.
extends: [cobalt]
cpu: {midr: 0x410fd4f0}
topology: {sockets: 2, cores: 72}
pmus:
  armv8_pmuv3_0: {cpus: 0-143}
  nvidia_scf_pmu:
    scope: one_socket
    units: 0-1
    counters: 6
    format: {event: "config:0-32"}
    aliases: {cmem_rd_data: event=0x1a5, cmem_wr_total_bytes: event=0x1db}
    events:
      read beats: {config: 0x1a5, rate: [8e9, 5e9]}
      bytes written: {config: 0x1db, rate: [90e9, 40e9]}
hwmon: # The CPU and SysIO rails are parts of their socket's power.
  hwmon1/device: {name: Grace Power Socket 0, watts: 240, idle: 70}
  hwmon2/device: {name: CPU Power Socket 0, watts: 190, idle: 45}
  hwmon3/device: {name: SysIO Power Socket 0, watts: 8, idle: 2}
  hwmon4/device: {name: Grace Power Socket 1, watts: 240, idle: 70}
  hwmon5/device: {name: CPU Power Socket 1, watts: 190, idle: 45}
  hwmon6/device: {name: SysIO Power Socket 1, watts: 8, idle: 2}
truth: {memory_bytes: [346e9, 200e9]}
expect:
  memory_io: # 32 bytes a beat
    hwc_memory_io_bytes_total{direction="read",memory="dram"}: 256e9, 160e9 per socket
    hwc_memory_io_bytes_total{direction="write",memory="dram"}: 90e9, 40e9 per socket
  memory_estimate: not_needed
  package_energy:
    hwc_energy_joules_total{domain="package",source="hwmon"}: 240 per socket
