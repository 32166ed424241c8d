#!/bin/sh
# Slurm Epilog: completes the job's record, and appends an efficiency summary to its output file.
# It always exits 0, because any other status drains the node.

# Slurm passes no environment of yours, so set here what differs from the defaults:
# export HWC_STATE_DIR=/var/lib/hwc-exporter
export PATH="${PATH:+$PATH:}/usr/local/bin:/usr/bin:/bin"

timeout -s KILL 2 hwc-exporter resume "slurm-${SLURM_JOB_ID:-}" >/dev/null 2>&1
summary=$(timeout -s KILL 2 hwc-exporter hook epilog) || exit 0
[ -n "$summary" ] || exit 0

# Slurm gives the output's name only if the user chose one, and with its patterns unexpanded.
usual=slurm-%j.out
[ -z "${SLURM_ARRAY_TASK_ID:-}" ] || usual=slurm-%A_%a.out
output=$(printf %s "${SLURM_JOB_STDOUT:-$usual}" | sed -e "s/%j/$SLURM_JOB_ID/g" \
    -e "s/%A/${SLURM_ARRAY_JOB_ID:-$SLURM_JOB_ID}/g" -e "s/%a/${SLURM_ARRAY_TASK_ID:-}/g")
case $output in
/*) ;;
*) output=${SLURM_JOB_WORK_DIR:-}/$output ;;
esac

# The user controls this path, so only the user touches it: no new file, no link and no waiting.
printf '\n%s\n' "$summary" | timeout -s KILL 2 \
    setpriv --reuid "${SLURM_JOB_UID:-}" --regid "${SLURM_JOB_GID:-}" --init-groups --no-new-privs \
    dd of="$output" oflag=append,nofollow,nonblock conv=nocreat,notrunc status=none
exit 0
