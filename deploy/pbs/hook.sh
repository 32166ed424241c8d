#!/bin/sh
# PBS prologue and epilogue: gives hwc-exporter the job's user, name, queue, account and exit status.
# Install it under both names. It always exits 0, because any other status fails the job.

state_dir=/var/lib/hwc-exporter
# With yes, the epilogue adds a summary to the job's output.
summary=no

export PATH=/usr/local/bin:/usr/bin:/bin
[ "$summary" = yes ] || exec >/dev/null

# Only the epilogue has more than four arguments.
stage=prolog
if [ $# -gt 4 ]; then
    stage=epilog
    export PBS_JOBNAME="$4" PBS_QUEUE="${8:-}" PBS_ACCOUNT="${9:-}" PBS_EXIT_STATUS="${10:-}"
fi
PBS_JOBID=${1:-} PBS_USER=${2:-} timeout -s KILL 6 \
    hwc-exporter hook $stage --scheduler pbs --state-dir "$state_dir" 2>/dev/null
exit 0
