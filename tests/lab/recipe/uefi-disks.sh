#!/bin/sh
# Usage: uefi-disks.sh WORK ESP
# Makes ESP, a disk with an empty EFI system partition, and WORK/lab.tar for uefi-install.sh.
set -eu
work=$1
esp=$2
recipe=$(dirname "$0")
# shellcheck source=tests/lab/recipe/apt.sh
. "$recipe/apt.sh"
PATH=$PATH:/usr/sbin

truncate -s 302M "$esp"
printf 'label: gpt\nstart=2048, size=300M, type=uefi\n' | sfdisk --quiet "$esp"
mkfs.vfat -F 32 -s 1 -n ESP --offset 2048 "$esp" 307200 >/dev/null 2>&1

private_apt "$work/apt" amd64
mkdir "$work/lab"
(cd "$work/lab" && apt-get -qq download systemd-boot systemd-boot-efi)
cp "$recipe/uefi-install.sh" "$work/lab"
tar -cf "$work/lab.tar" -C "$work" lab
