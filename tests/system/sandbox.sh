#!/usr/bin/env bash
# PID 1 of a sandbox (see sandbox.py): makes its root, then runs the command there.
#
#   sandbox.sh FOLDER COMMAND...
set -euo pipefail

folder=$1
shift
root=$folder/root
mkdir "$root" "$folder/layers"
mount -t tmpfs tmpfs "$folder/layers"
mkdir "$folder"/layers/{upper,work,shadow}

# The machine's files, but nothing written here reaches them.
mount -t overlay overlay -o "lowerdir=/,upperdir=$folder/layers/upper,workdir=$folder/layers/work" "$root"
for path in dev run var/log var/lib/{containerd,containers,kubelet}; do
    mkdir -p "$root/$path"
    mount -t tmpfs -o mode=755 tmpfs "$root/$path"
done
while read -r path; do
    mkdir -p "$root/$path"
    mount --bind "$path" "$root/$path"
done <"$folder/shared"

cp -a /dev/{null,zero,full,random,urandom,tty,fd,stdin,stdout,stderr} "$root/dev"
mkdir "$root"/dev/{pts,shm}
mount -t devpts -o newinstance,ptmxmode=666 devpts "$root/dev/pts"
ln -s pts/ptmx "$root/dev/ptmx"
ln -s null "$root/dev/kmsg"
mount -t sysfs -o ro sysfs "$root/sys"
mount -t cgroup2 cgroup2 "$root/sys/fs/cgroup"
mount -t proc proc "$root/proc"

# kubelet and systemd would write machine-wide sysctls. kubelet is shown the values that it wants.
mount --bind -o ro "$root/proc/sys" "$root/proc/sys"
for setting in kernel/panic=10 kernel/panic_on_oops=1 vm/overcommit_memory=1; do
    shadow=$(mktemp -p "$folder/layers/shadow")
    echo "${setting#*=}" >"$shadow"
    mount --bind "$shadow" "$root/proc/sys/${setting%=*}"
done

ip link set lo up
hostname sandbox
cd "$root"
mkdir -p old-root
pivot_root . old-root
umount --lazy /old-root
mount --make-rshared /
echo "sandbox ready"
exec "$@"
