#!/bin/bash -p
# LSF HOST_PRE_EXEC and HOST_POST_EXEC: gives hwc-exporter the job's user, name, queue, project and
# exit status. It always exits 0, because any other status requeues the job.
#
#   hook.sh prolog|epilog

state_dir=/var/lib/hwc-exporter
# With yes, the epilog prints a summary of the job, which LSF discards unless you redirect it.
summary=no

export PATH=/usr/local/bin:/usr/bin:/bin
[ "$summary" = yes ] || exec >/dev/null

# This runs as root with the job's environment. So -p above keeps the shell from running code in
# that, and the program gets only what it needs.
env -i PATH=$PATH LSB_JOBID="${LSB_JOBID:-}" LSB_JOBINDEX="${LSB_JOBINDEX:-}" \
    LSB_JOBNAME="${LSB_JOBNAME:-}" LSB_JOB_EXECUSER="${LSB_JOB_EXECUSER:-}" \
    LSB_QUEUE="${LSB_QUEUE:-}" LSB_PROJECT_NAME="${LSB_PROJECT_NAME:-}" \
    LSB_JOBEXIT_STAT="${LSB_JOBEXIT_STAT:-}" \
    timeout -s KILL 6 hwc-exporter hook "${1:-}" --scheduler lsf --state-dir "$state_dir"
exit 0
