#!/bin/sh
# Slurm Epilog: completes the job's record, and gives its user an efficiency summary.
# It always exits 0, because any other status drains the node.

# Slurm passes no environment of yours, so set here what differs from the defaults:
# export HWC_STATE_DIR=/var/lib/hwc-exporter
export PATH="${PATH:+$PATH:}/usr/local/bin:/usr/bin:/bin"

# Where the summary goes: stdout or stderr, to append it to that file of the job; file, for
# slurm-JOBID.hwc.txt beside the job's output; or none.
summary_to=${HWC_SUMMARY_TO:-stdout}

# Prints a file's name with the patterns that an epilog can know filled in. Slurm leaves them all
# unexpanded. Others stay as they are, so that the name matches no file.
expand() {
    rest=$1 path=
    while [ "$rest" != "${rest#*%}" ]; do
        path=$path${rest%%\%*}
        rest=${rest#*%}
        case $rest in
        j* | A*) path=$path$SLURM_JOB_ID ;;
        u*) path=$path${SLURM_JOB_USER:-} ;;
        %*) path=$path% ;;
        *) path=$path% && continue ;;
        esac
        rest=${rest#?}
    done
    case $path$rest in
    /*) printf %s "$path$rest" ;;
    *) printf %s "${SLURM_JOB_WORK_DIR:-}/$path$rest" ;;
    esac
}

# Appends the summary to a file. The user controls the path, so only the user touches it, with no
# link and no waiting. The second argument is notrunc, or notrunc,nocreat for a file that must exist.
append() {
    printf '\n%s\n' "$summary" | timeout -s KILL 5 \
        setpriv --reuid "${SLURM_JOB_UID:-}" --regid "${SLURM_JOB_GID:-}" --init-groups --no-new-privs \
        dd of="$1" oflag=append,nofollow,nonblock conv="$2" status=none
}

timeout -s KILL 6 hwc-exporter resume "slurm-${SLURM_JOB_ID:-}" >/dev/null 2>&1 &
summary=$(timeout -s KILL 6 hwc-exporter hook epilog)
wait
[ -n "$summary" ] || exit 0
case ${SLURM_JOB_COMMENT:-} in
*hwc-no-summary*) exit 0 ;;
esac

# Slurm gives these names only if the user chose them.
output=$(expand "${SLURM_JOB_STDOUT:-slurm-%j.out}")
case $summary_to in
stdout) append "$output" notrunc,nocreat ;;
stderr) append "$(expand "${SLURM_JOB_STDERR:-${SLURM_JOB_STDOUT:-slurm-%j.out}}")" notrunc,nocreat ;;
file)
    umask 077
    name=slurm-$SLURM_JOB_ID.hwc.txt
    # The output may be /dev/null, or in a folder whose name has a pattern that is not known.
    append "${output%/*}/$name" notrunc 2>/dev/null || append "${SLURM_JOB_WORK_DIR:-}/$name" notrunc
    ;;
none) ;;
*) logger -s -t hwc-exporter "the epilog's summary_to is '$summary_to', not stdout, stderr, file or none" ;;
esac
exit 0
