#!/bin/sh
# Boots this machine's systemd in a guest, as PID 1 of new namespaces. Its root is the host's,
# with more packages laid over it and changes kept in memory. The guest's own files are at
# /guest, and all of the host's at /host.
#
#   systemd.sh UNPACKED_PACKAGES
set -eu

overlay() {
    mkdir -p "/layers/$2/upper" "/layers/$2/work"
    mount -t overlay -o "lowerdir=$1,upperdir=/layers/$2/upper,workdir=/layers/$2/work" host "$2"
}

mkdir /layers /new
mount -t tmpfs layers /layers
overlay /host /new
overlay "/host$1/usr:/host/usr" /new/usr
for place in dev sys; do mount -o rbind /$place /new/$place; done
for place in run tmp var/lib var/log; do mount -t tmpfs -o mode=755 $place /new/$place; done
mount -t proc proc /new/proc
mkdir -p /new/guest /new/host /new/dev/pts /new/dev/shm
mount -o bind / /new/guest
mount -o bind /host /new/host
# A runtime cannot change the root of a container from inside a mere chroot.
cd /new
mount -o move . /

# None of this machine's units or generators: only empty targets, a journal and a bus.
hostname >etc/hostname
mkdir run/units
cp usr/lib/systemd/system/systemd-journald.s* usr/lib/systemd/system/dbus.s* run/units
sed -i s/systemd-journald-audit.socket// run/units/systemd-journald.service
for name in sysinit basic multi-user; do echo '[Unit]' >run/units/$name.target; done
echo Wants=systemd-journald.service dbus.service >>run/units/multi-user.target
export SYSTEMD_UNIT_PATH=/run/systemd/transient:/run/systemd/system.control:/run/units
export SYSTEMD_GENERATOR_PATH=/nowhere SYSTEMD_ENVIRONMENT_GENERATOR_PATH=/nowhere container=test
exec chroot . /usr/lib/systemd/systemd --unit=multi-user.target
