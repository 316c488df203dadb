#!/bin/sh
# Usage: kernel.sh ARCHITECTURE PATTERN OUTPUT
# Repacks the last but one of Debian's kernels whose name matches, as OUTPUT. The newest may be
# in the image already. Only modules that the lab needs stay, since depmod is slow when emulated.
set -eu
architecture=$1
pattern=$2
output=$3
# shellcheck source=tests/lab/recipe/apt.sh
. "$(dirname "$0")/apt.sh"
PATH=$PATH:/usr/sbin

needed="
    virtio_pci virtio_blk virtio_net nvme ext4 crc32c_generic vfat nls_cp437 nls_ascii efivarfs
    autofs4 binfmt_misc configfs fuse loop dm_mod kvm_amd
"

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
private_apt "$work/apt" "$architecture"
apt-get -qq download "$(apt-cache pkgnames | grep -xE "$pattern" | sort -V | tail -n 2 | head -n 1)"
dpkg-deb --raw-extract ./*.deb tree

[ -d tree/lib ] || { ln -s usr/lib tree/lib && merged=yes; }
release=$(ls tree/lib/modules)
modules=$work/tree/lib/modules/$release
find "$modules" -type f | sort >shipped
depmod -b tree "$release"
for module in $needed; do
    # Some are built in, or exist on one architecture only.
    modprobe -q -C /dev/null -d "$work/tree" -S "$release" --show-depends "$module" || true
done | awk '$1 == "insmod" { print $2 }' >kept
grep -v '\.ko' shipped >>kept
find "$modules" -type f | grep -vxFf kept | xargs rm
find "$modules/kernel" -type d -empty -delete
find tree -name '*.dtb' -delete
[ -z "${merged-}" ] || rm tree/lib
rm tree/DEBIAN/md5sums
dpkg-deb --root-owner-group -Zgzip -z1 --build tree "$output"
