#!/bin/sh
# Slurm Prolog: gives hwc-exporter the job's user, account and partition.
# It always exits 0, because any other status drains the node.

# Slurm passes no environment of yours, so set here what differs from the defaults:
# export HWC_STATE_DIR=/var/lib/hwc-exporter
export PATH="${PATH:+$PATH:}/usr/local/bin:/usr/bin:/bin"

# A job whose whole --comment is this word gets the counters for itself, and no job on its node
# has its FLOPs or bytes measured meanwhile. Empty: no job can ask for that.
pause_comment=${HWC_PAUSE_COMMENT:-}

timeout -s KILL 2 hwc-exporter hook prolog
if [ -n "$pause_comment" ] && [ "${SLURM_JOB_COMMENT:-}" = "$pause_comment" ]; then
    timeout -s KILL 10 hwc-exporter pause "slurm-${SLURM_JOB_ID:-}" >/dev/null
fi
exit 0
