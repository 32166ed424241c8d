# For test_perf_oracle.py: what perf's own tables call the events that each profile counts.
#
# An entry is one of
#   NAME                        our bits equal perf's; `{0..3}` and `{a,b}` stand for several names
#   {or: NAMES, why: KEY}       our bits are those of these events together, for each `each`
#   {unnamed: PMU, why: KEY}    perf cannot check our events on this PMU

# Every deliberate difference from perf.
reasons:
  zen1-precision: One counter takes all four operations of a precision.
  zen2-flops: >-
    perf's fp_ret_sse_avx_ops.all keeps Zen 1's mask 0xff, of which Zen 2 and 3 define four bits.
  zen5-types: >-
    perf lists Zen 5's types of FLOP with no operation bits. LIKWID adds all four.
  near-and-far: One counter takes the fills from near memory and from far memory.
  l2-prefetchers: >-
    One counter takes all five of the L2's own prefetchers. perf names them from Zen 4 on, and has
    only the mask 0xff for Zen 3.
  local-and-remote: >-
    One counter takes local and remote beats, as perf's Zen 5 events do. That halves the counters.
  eight-lanes: >-
    perf gives Skylake-SP's 8_FLOPS the mask of its 4_FLOPS. Later tables agree with ours.
  all-ports: One counter takes all the ports of a stack.
  kernel-alias: The kernel's driver publishes these encodings, and perf's tables do not.
  recovery: >-
    The kernel's topdown-recovery-bubbles, which we use for its allowance for SMT, is
    `umask=3,cmask=1`, where perf's table has `umask=1`.
  newer-perf: perf 6.12 has no table of these.

# Where perf 6.12's tables do not fit what the kernel shows.
sysfs_for_perf:
  # They call HBM's units by another name.
  - {find: uncore_hbm_, put: uncore_mchbm_}
  # Granite Rapids' events repeat the port and class masks in an extended umask.
  - {find: "(uncore_iio_0/format/umask config:8-15)", put: '\1,32-55'}

profiles:
  amd-zen1:
    machine: picasso
    events: &zen1
      cycles: [ls_not_halted_cyc]
      instructions: [ex_ret_instr]
      flops:
        - fp_ret_sse_avx_ops.all
        - or: "fp_ret_sse_avx_ops.{each}_{add_sub,mult,div,mult_add}_flops"
          each: "{sp,dp}"
          why: zen1-precision
      branch_misses: [ex_ret_brn_misp]
      l2_cache:
        - l2_request_g1.all_no_prefetch
        - l2_cache_req_stat.ic_dc_miss_in_l2
        - l2_pf_{hit_l2,miss_l2_hit_l3,miss_l2_l3}
      l3_cache: [l3_accesses, l3_misses]
      memory_estimate: [l3_misses]
      miss_latency: [xi_sys_fill_latency, xi_ccx_sdp_req1.all_l3_miss_req_typs]
  amd-zen1-server:
    machine: naples
    events:
      <<: *zen1
      memory_io: ["dram_channel_data_controller_{0,1}"]
  amd-zen2:
    machine: matisse
    events: &zen2
      <<: *zen1
      flops: [{or: "fp_ret_sse_avx_ops.{add_sub,mult,div,mac}_flops", why: zen2-flops}]
      memory_estimate: &zen2-fills
        - or: "ls_{each}.ls_mabresp_{lcl,rmt}_dram"
          each: "{refills_from_sys,sw_pf_dc_fill,hw_pf_dc_fill}"
          why: near-and-far
      memory_fills: *zen2-fills
      l3_cache: []
      miss_latency: []
  amd-zen2-server:
    machine: rome
    events:
      <<: *zen2
      memory_estimate:
        - l3_misses
        - or: "ls_{each}.ls_mabresp_{lcl,rmt}_dram"
          each: "{refills_from_sys,sw_pf_dc_fill,hw_pf_dc_fill}"
          why: near-and-far
      l3_cache: [l3_accesses, l3_misses]
      miss_latency: [xi_sys_fill_latency, xi_ccx_sdp_req1.all_l3_miss_req_typs]
      memory_io: &eight-channels ["dram_channel_data_controller_{0..7}"]
      link_io: &four-links ["remote_outbound_data_controller_{0..3}"]
  amd-zen3:
    machine: vermeer
    events: &zen3
      <<: *zen2
      memory_estimate: &zen3-fills
        - {or: "ls_any_fills_from_sys.mem_io_{local,remote}", why: near-and-far}
        - {or: "cpu/event=0x72,umask=0x1f/", why: l2-prefetchers}
      memory_fills: *zen3-fills
      l3_cache: [l3_cache_accesses, l3_misses]
      miss_latency: [xi_sys_fill_latency, xi_ccx_sdp_req1]
  amd-zen3-server:
    machine: milan
    events: {<<: *zen3, memory_io: *eight-channels, link_io: *four-links}
  amd-zen4:
    machine: raphael
    events: &zen4
      <<: *zen3
      flops: [fp_ret_sse_avx_ops.all]
      memory_io: ["umc_cas_cmd.{rd,wr}"]
      memory_estimate: &zen4-fills
        - ls_any_fills_from_sys.dram_io_all
        - {or: "l2_pf_miss_l2_l3.l2_{stream,next_line,up_down,burst,stride}", why: l2-prefetchers}
      memory_fills: *zen4-fills
      l2_cache:
        - l2_request_g1.all_no_prefetch
        - l2_cache_req_stat.ic_dc_miss_in_l2
        - l2_pf_{hit_l2,miss_l2_hit_l3,miss_l2_l3}.all
      l3_cache: ["l3_lookup_state.{all_coherent_accesses_to_l3,l3_miss}"]
      miss_latency: ["l3_xi_sampled_latency{,_requests}.all"]
      topdown:
        - ex_ret_ops
        - de_src_op_disp.all
        - de_no_dispatch_per_slot.{no_ops_from_frontend,backend_stalls,smt_contention}
  amd-zen4-server:
    machine: genoa
    events:
      <<: *zen4
      memory_io:
        - umc_cas_cmd.{rd,wr}
        - or: "{local,remote}_processor_{each}"
          each: "{read,write}_data_beats_cs{0..11}"
          why: local-and-remote
      link_io: ["local_socket_outbound_data_beats_link{0..7}"]
      pcie_io:
        - or: "{local,remote}_socket_upstream_{each}"
          each: "{read,write}_beats_iom{0..3}"
          why: local-and-remote
  amd-zen5:
    machine: granite-ridge
    events: &zen5
      <<: *zen4
      flops:
        - fp_ret_sse_avx_ops.all
        - or: "fp_ret_sse_avx_ops.{all,{each}_flops}"
          each: "{bfloat16,{scalar,packed}_{single,double}}"
          why: zen5-types
      memory_estimate: &zen5-fills [{or: "l2_fill_rsp_src.dram_io_{near,far}", why: near-and-far}]
      memory_fills: *zen5-fills
      l2_cache:
        - l2_request_g1.all_no_prefetch
        - l2_cache_req_stat.ic_dc_miss_in_l2
        - l2_pf_{hit_l2,miss_l2_hit_l3,miss_l2_l3}.l2_hwpf
  amd-zen5-server:
    machine: turin
    events:
      <<: *zen5
      memory_io: ["umc_cas_cmd.{rd,wr}", &fabric {unnamed: amd_df, why: newer-perf}]
      link_io: [*fabric]
      pcie_io: [*fabric]

  intel-skylake:
    machine: coffee-lake
    events: &skylake
      cycles: [cpu_clk_unhalted.thread_p]
      instructions: [inst_retired.any_p]
      flops:
        - &narrow fp_arith_inst_retired.{scalar,128b_packed,256b_packed}_{single,double}
        - &merged fp_arith_inst_retired.{scalar,4_flops}
      memory_io: [{unnamed: uncore_imc, why: kernel-alias}]
      memory_estimate: [longest_lat_cache.miss]
      memory_fills: [longest_lat_cache.miss]
      l3_cache: ["longest_lat_cache.{reference,miss}"]
      l2_cache: ["l2_rqsts.{references,miss}"]
      branch_misses: [br_misp_retired.all_branches]
      topdown:
        - cpu_clk_unhalted.thread_p_any
        - uops_issued.any
        - uops_retired.retire_slots
        - idq_uops_not_delivered.core
        - {or: topdown-recovery-bubbles, why: recovery}
  intel-haswell-server:
    machine: haswell
    events: &haswell
      <<: *skylake
      flops: []
      l2_cache: []
      topdown: []
      memory_io: ["unc_m_cas_count.{rd,wr}"]
      numa_io: ["unc_h_requests.{reads,writes}_{local,remote}"]
      link_io: [unc_q_txl_flits_g0.data]
  intel-broadwell-server:
    machine: broadwell
    events:
      <<: *haswell
      flops: [*narrow]
      l2_cache: ["l2_rqsts.{references,miss}"]
  intel-skylake-server:
    machine: cascade-lake
    events: &skylake-server
      <<: *skylake
      flops:
        - *narrow
        - *merged
        - &wide fp_arith_inst_retired.512b_packed_{single,double}
        - {or: "fp_arith_inst_retired.{256b_packed_single,512b_packed_double}", why: eight-lanes}
      memory_io: ["unc_m_cas_count.{rd,wr}"]
      numa_io: ["unc_cha_requests.{reads,writes}_{local,remote}"]
      uncore_clock: [unc_cha_clockticks]
      miss_latency: ["unc_cha_tor_{inserts,occupancy}.ia_miss_drd"]
      link_io: ["unc_upi_{txl,rxl}_flits.all_data"]
      pcie_io:
        - {or: "unc_iio_data_req_of_cpu.{each}.part{0..3}", each: "mem_{read,write}", why: all-ports}
  intel-ice-lake:
    machine: tiger-lake
    events:
      <<: *skylake
      flops: &avx512 [*narrow, *merged, *wide, fp_arith_inst_retired.8_flops]
      memory_io: ["unc_mc0_{rd,wr}cas_count_freerun"]
      l3_cache: [longest_lat_cache.miss, {or: cpu/cache-references/, why: kernel-alias}]
      topdown: &slots [topdown.slots, "topdown-{retiring,bad-spec,fe-bound,be-bound}"]
  intel-ice-lake-server:
    machine: ice-lake
    events:
      <<: *skylake-server
      flops: *avx512
      memory_io:
        - unc_m_cas_count.{rd,wr}
        - {unnamed: uncore_imc_free_running, why: kernel-alias}
      l2_cache: []
      topdown: *slots
      pcie_io:
        - {or: "unc_iio_data_req_of_cpu.{each}.part{0..7}", each: "mem_{read,write}", why: all-ports}
  intel-sapphire-rapids:
    machine: xeon-max
    events: &sapphire-rapids
      <<: *skylake-server
      flops: *avx512
      flops_fp16:
        - fp_arith_inst_retired2.{scalar,complex_scalar,128b_packed,256b_packed,512b_packed}_half
      amx: [exe.amx_busy]
      hbm_io: ["unc_mchbm_cas_count.{rd,wr}"]
      topdown: *slots
      pcie_io: ["unc_iio_data_req_of_cpu.mem_{read,write}.all_parts"]
  intel-granite-rapids:
    machine: granite-rapids
    events: &granite-rapids
      <<: *sapphire-rapids
      memory_io: ["unc_m_cas_count_sch{0,1}.{rd,wr}"]
      hbm_io: []
  intel-sierra-forest:
    machine: sierra-forest
    events:
      <<: *granite-rapids
      flops: ["fp_flops_retired.{fp64,fp32}"]
      flops_fp16: []
      amx: []
      l2_cache: []
      topdown: ["topdown_{retiring,bad_speculation,fe_bound,be_bound}.all"]
      miss_latency: ["unc_cha_tor_{inserts,occupancy}.ia_miss_drd_opt"]
  intel-alder-lake:
    machine: raptor-lake
    events: &alder-lake
      <<: *skylake
      flops: [*narrow]
      memory_io: ["unc_mc0_{rd,wr}cas_count_freerun", "unc_m_cas_count_{rd,wr}"]
      l2_cache: []
      topdown:
        - cpu_core/topdown.slots/
        - cpu_core/topdown-{retiring,bad-spec,fe-bound,be-bound}/
        - cpu_atom/topdown_{retiring,bad_speculation,fe_bound,be_bound}.all/
  intel-meteor-lake:
    machine: meteor-lake
    events:
      <<: *alder-lake
      flops: [*narrow, "fp_flops_retired.{fp64,fp32}"]

# perf 6.12 has no tables for the first four, and on x86 none for Arm.
without_tables:
  - amd-zen6
  - hygon-dhyana
  - intel-arrow-lake
  - intel-clearwater-forest
  - arm-neoverse-n1
  - arm-neoverse-n2
  - arm-neoverse-v1
  - arm-neoverse-v2
  - ampere-one
  - fujitsu-a64fx
