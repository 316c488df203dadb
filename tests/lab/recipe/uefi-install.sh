#!/bin/sh
# Runs once inside a copy of the GRUB machine, and moves it to systemd-boot as Debian ships that.
set -eux
export PATH=/usr/sbin:/usr/bin LC_ALL=C DEBIAN_FRONTEND=noninteractive

# Only the running kernel stays, so that the update is the newest.
unwanted=$(dpkg-query -W -f '${Package}\n' 'linux-image-*' 'grub*' | grep -vx ".*$(uname -r)")
# shellcheck disable=SC2086
dpkg --purge $unwanted
rm -r /boot/grub /etc/default/grub

mkdir /boot/efi
echo 'LABEL=ESP /boot/efi vfat umask=0077 0 0' >>/etc/fstab
mount /boot/efi
# Debian has no /etc/kernel/cmdline: each new entry takes the line of the running kernel.
echo 'root=LABEL=lab ro quiet console=ttyS0,115200' >/etc/kernel/cmdline
dpkg --force-depends-version --install /lab/*.deb
bootctl is-installed || bootctl install --no-variables
update-initramfs -u
rm /etc/kernel/cmdline
cat /boot/efi/loader/loader.conf /boot/efi/loader/entries/*
umount /boot/efi
rm -r /lab
