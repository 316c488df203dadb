#!/bin/sh
# Usage: arm64-root.sh WORK KERNEL_PACKAGE PUBLIC_KEY DISK
# Unpacks Debian 12 for ARM64 into DISK without running any of it. WORK/vmlinuz and WORK/initrd
# then boot that disk into arm64-install.sh.
set -eu
work=$1
kernel_package=$2
public_key=$3
disk=$4
recipe=$(dirname "$0")
root=$work/root
# shellcheck source=tests/lab/recipe/apt.sh
. "$recipe/apt.sh"
PATH=$PATH:/usr/sbin

private_apt "$work/apt" arm64
apt-get -qq --download-only install '?essential' usr-is-merged mawk systemd-sysv udev dbus kmod \
    procps openssh-server python3 initramfs-tools linux-base busybox-static u-boot-menu rt-tests

mkdir -p "$root/var/lib/dpkg/info" "$root/lab"
for folder in bin lib sbin; do
    mkdir -p "$root/usr/$folder"
    ln -s "usr/$folder" "$root/$folder"
done

# What dpkg --unpack does, but for running the preinst scripts.
info=$root/var/lib/dpkg/info
echo 1 >"$info/format"
for package in "$work"/apt/archives/*.deb; do
    name=$(dpkg-deb --field "$package" Package)
    [ "$(dpkg-deb --field "$package" Multi-Arch)" != same ] || name=$name:arm64
    dpkg-deb --fsys-tarfile "$package" |
        tar -xv --keep-directory-symlink -C "$root" \
            --exclude='./usr/share/doc/*' --exclude='./usr/share/locale/*' |
        sed 's|^\./$|/.|; s|^\./|/|; s|/$||' >"$info/$name.list"
    dpkg-deb --control "$package" "$work/control"
    { cat "$work/control/control" && printf 'Status: install ok unpacked\n\n'; } \
        >>"$root/var/lib/dpkg/status"
    rm -f "$work/control/control" "$work/control/conffiles"
    for file in "$work"/control/*; do
        [ ! -e "$file" ] || mv "$file" "$info/$name.${file##*/}"
    done
done

cp "$recipe/arm64-install.sh" "$recipe/configure.sh" "$root/lab"
cp "$kernel_package" "$root/lab/kernel.deb"
cp "$public_key" "$root/lab/key.pub"

initrd=$work/initrd.d
dpkg-deb --extract "$kernel_package" "$initrd"
mv "$initrd"/boot/vmlinuz-* "$work/vmlinuz"
depmod -b "$initrd" "$(ls "$initrd/lib/modules")"
cp "$root/bin/busybox" "$initrd"
cat >"$initrd/init" <<'END'
#!/busybox sh
/busybox mkdir /root /proc
/busybox mount -t proc proc /proc
/busybox modprobe -a virtio_pci virtio_blk crc32c_generic ext4
/busybox mount -t devtmpfs dev /dev
/busybox mount -t ext4 /dev/vda1 /root
for folder in dev proc; do /busybox mount --bind /$folder /root/$folder; done
/busybox mount -t sysfs sys /root/sys
/busybox chroot /root /bin/sh /lab/arm64-install.sh && echo "lab: installed"
/busybox mount -o remount,ro /root
/busybox poweroff -f
END
chmod +x "$initrd/init"
(cd "$initrd" && find . | cpio --quiet -o -H newc) >"$work/initrd"

# U-Boot looks for extlinux.conf on partitions only, and cannot read metadata_csum_seed.
truncate -s 3G "$disk"
echo 'start=2048, bootable' | sfdisk --quiet "$disk"
mke2fs -q -t ext4 -b 4096 -L lab -O ^metadata_csum_seed -E lazy_itable_init=0,offset=1048576 \
    -d "$root" "$disk" 3000M
