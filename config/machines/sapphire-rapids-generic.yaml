# The same Xeon under a kernel that finds its uncore units by discovery alone. They have type
# numbers for names, no aliases, and only the base format, outside which the kernel drops bits.
extends: [sapphire-rapids]
nmi_watchdog: false
pmus:
  uncore_cha:
    name: uncore_type_0
    alias: null
    format: {umask: "config:8-15", tid_en: null, filter_tid: null}
  uncore_imc: {name: uncore_type_6, alias: null, aliases: null, format: {umask: "config:8-15"}}
  uncore_upi: {name: uncore_type_8, alias: null, format: {umask: "config:8-15"}}
  uncore_iio:
    name: uncore_type_1
    alias: null
    format: {thresh: "config:24-31", ch_mask: null, fc_mask: null}
  uncore_imc_free_running: null
expect:
  flops: # without the watchdog, all eight events fit
    hwc_cpu_flops_total{precision="mixed"}: null
    hwc_cpu_flops_total{precision="fp64"}: 10e9 per cpu
    hwc_cpu_flops_total{precision="fp32"}: 5.9e9 per cpu
  l3_cache: opt_in
  pcie_io: unsupported
