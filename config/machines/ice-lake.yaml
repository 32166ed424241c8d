# A two-socket Ice Lake Xeon. Four of its twelve controller PMUs have no channel, and the
# free-running ones show the same traffic as the others.
extends: [sapphire-rapids]
cpu:
  model: 0x6a
  stepping: 6
  brand: Intel(R) Xeon(R) Gold 6338 CPU @ 2.00GHz
  xcr0: 0xe7
  leaves: {"0x7": [0, 0xd0030020, 0x5f40, 0], "0x7.1": null}
pmus:
  cpu:
    events:
      amx busy: null
  uncore_cha:
    units: 0-31
    alias: null
    format: {umask: "config:8-15,32-57", tid_en: "config:19"}
    events:
      clock: {config: 0x00}
  uncore_imc:
    units: 0-11
    silent_units: 2,5,8,11
    alias: null
    format: {umask: "config:8-15"}
    aliases: {cas_count_read: "event=0x04,umask=0x0f", cas_count_write: "event=0x04,umask=0x30"}
    events:
      reads: {config: 0x0f04}
      writes: {config: 0x3004}
  uncore_imc_free_running:
    aliases: {read: "event=0xff,umask=0x20", write: "event=0xff,umask=0x21"}
    events: # two channels each
      reads: {config: 0x20ff, rate: [3e8, 2e8]}
      writes: {config: 0x21ff, rate: 1e8}
  uncore_upi: {alias: null}
  uncore_iio: {alias: null}
expect:
  amx: unsupported
expect_enabled: null
