#!/bin/sh
# Runs once inside the ARM64 machine, and finishes what arm64-root.sh unpacked.
set -eux
export PATH=/usr/sbin:/usr/bin LC_ALL=C DEBIAN_FRONTEND=noninteractive

ln -s mawk /usr/bin/awk
printf '#!/bin/sh\nexit 101\n' >/usr/sbin/policy-rc.d
chmod +x /usr/sbin/policy-rc.d
cp /usr/share/base-passwd/passwd.master /etc/passwd
cp /usr/share/base-passwd/group.master /etc/group
# The other host keys take minutes to make.
ssh-keygen -q -t ed25519 -N '' -f /etc/ssh/ssh_host_ed25519_key
echo 'HostKey /etc/ssh/ssh_host_ed25519_key' >/etc/ssh/sshd_config
printf '%s\n' 'Include /etc/ssh/sshd_config.d/*.conf' 'UsePAM yes' >>/etc/ssh/sshd_config

printf '%s\n' MODULES=list BUSYBOX=n RESUME=none FSTYPE=ext4 COMPRESS=gzip COMPRESSLEVEL=1 \
    >/etc/initramfs-tools/conf.d/lab
printf '%s\n' virtio_pci virtio_blk crc32c_generic ext4 >/usr/share/initramfs-tools/modules.d/lab
cat >>/etc/default/u-boot <<'END'
U_BOOT_PARAMETERS="ro quiet console=ttyAMA0"
U_BOOT_TIMEOUT="1"
END
echo 'LABEL=lab / ext4 defaults,noatime 0 0' >/etc/fstab

dpkg --force-depends --configure base-passwd base-files
dpkg --force-confold --configure --pending
dpkg --install /lab/kernel.deb
sh /lab/configure.sh / /lab/key.pub ttyAMA0
rm -r /lab /usr/sbin/policy-rc.d
