#!/bin/sh
# Slurm Prolog: gives hwc-exporter the job's user, account and partition.
# It always exits 0, because any other status drains the node.

# Slurm passes no environment of yours, so set here what differs from the defaults:
# export HWC_STATE_DIR=/var/lib/hwc-exporter
export PATH="${PATH:+$PATH:}/usr/local/bin:/usr/bin:/bin"

# A job whose --comment is this word gets the counters for itself, and no job on its node has its
# FLOPs or bytes measured meanwhile. Empty: no job can ask for that.
pause_comment=${HWC_PAUSE_COMMENT:-}
# With yes, even a job that shares its node can ask, and so leave its neighbours unmeasured.
pause_shared=${HWC_PAUSE_SHARED:-no}
# A job with this many CPUs has the node to itself. Lower it if Slurm hands out fewer than there are.
node_cpus=${HWC_NODE_CPUS:-$(getconf _NPROCESSORS_ONLN)}

asks_for_pause() {
    [ -n "$pause_comment" ] || return 1
    case ${SLURM_JOB_COMMENT:-} in
    "$pause_comment" | "$pause_comment hwc-no-summary" | "hwc-no-summary $pause_comment") ;;
    *) return 1 ;;
    esac
}

has_node_to_itself() {
    [ "${SLURM_JOB_EXCLUSIVE:-}" != NODE ] || return 0
    # This reads like 72(x2),36 and does not say which entry is this node's, so the least counts.
    least=$(printf '%s\n' "${SLURM_JOB_CPUS_PER_NODE:-0}" | tr , '\n' | sed 's/(.*//' | sort -n | head -n 1)
    [ "$least" -ge "$node_cpus" ]
}

timeout -s KILL 6 hwc-exporter hook prolog
if asks_for_pause && { [ "$pause_shared" = yes ] || has_node_to_itself; }; then
    # In case the epilog never runs, the hold ends ten minutes after the job's time limit.
    [ -z "${SLURM_JOB_END_TIME:-}" ] || export HWC_FOR=$((SLURM_JOB_END_TIME + 600 - $(date +%s)))s
    timeout -s KILL 10 hwc-exporter pause "slurm-${SLURM_JOB_ID:-}" >/dev/null
fi
exit 0
