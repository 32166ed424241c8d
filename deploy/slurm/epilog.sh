#!/bin/sh
# Slurm Epilog: completes the job's record, and appends an efficiency summary to its output file.
# It always exits 0, because any other status drains the node.

# Slurm passes no environment of yours, so set here what differs from the defaults:
# export HWC_STATE_DIR=/var/lib/hwc-exporter
PATH=${PATH:+$PATH:}/usr/local/bin:/usr/bin:/bin

timeout -s KILL 2 hwc-exporter resume "slurm-${SLURM_JOB_ID:-}" >/dev/null 2>&1
summary=$(timeout -s KILL 2 hwc-exporter hook epilog) || exit 0

# The user chose this path, so only the user touches it: no new file, no link and no waiting.
if [ -n "$summary" ] && [ -n "${SLURM_JOB_STDOUT:-}" ]; then
    printf '\n%s\n' "$summary" | timeout -s KILL 2 \
        setpriv --reuid "${SLURM_JOB_UID:-}" --regid "${SLURM_JOB_GID:-}" --init-groups \
        --no-new-privs --reset-env \
        dd of="$SLURM_JOB_STDOUT" oflag=append,nofollow,nonblock conv=nocreat,notrunc status=none
fi
exit 0
