#!/bin/bash -p
# Grid Engine prolog and epilog: gives hwc-exporter the job's user, name, queue and account.
# It always exits 0, because any other status puts the queue or the job in error.
#
#   hook.sh prolog|epilog $job_id $ja_task_id $job_owner $queue

state_dir=/var/lib/hwc-exporter
# With yes, the epilog adds a summary to the job's output.
summary=no

export PATH=/usr/local/bin:/usr/bin:/bin
[ "$summary" = yes ] || exec >/dev/null

# This runs as root with the job's environment. So -p above keeps the shell from running code in
# that, and the program gets only what it needs.
# Which job it is, and whose, comes from the arguments, which a user cannot set.
env -i PATH=$PATH JOB_ID="${2:-}" SGE_TASK_ID="${3:-}" SGE_JOB_OWNER="${4:-}" QUEUE="${5:-}" \
    JOB_NAME="${JOB_NAME:-}" SGE_ACCOUNT="${SGE_ACCOUNT:-}" \
    timeout -s KILL 6 hwc-exporter hook "${1:-}" --scheduler gridengine --state-dir "$state_dir" \
    2>/dev/null
exit 0
