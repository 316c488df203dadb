#!/bin/sh
# Usage: emulator.sh OUTPUT
# Unpacks Debian 13's QEMU with its libraries, to be run as OUTPUT/qemu-system-x86_64.
# Debian 12's, 7.2, now and then runs a stale int3 while a kernel patches its own code.
set -eu
output=$1
# shellcheck source=tests/lab/recipe/apt.sh
. "$(dirname "$0")/apt.sh"

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
private_apt "$work" amd64
sed -i s/bookworm/trixie/g "$work"/sources/*
apt-get -qq update
apt-get -qq --download-only install qemu-system-x86
for package in "$work"/archives/*.deb; do
    dpkg-deb --extract "$package" "$output"
done

cat >"$output/qemu-system-x86_64" <<'END'
#!/bin/sh
usr=$(dirname "$0")/usr
lib=$usr/lib/x86_64-linux-gnu
export QEMU_MODULE_DIR="$lib/qemu"
exec "$lib/ld-linux-x86-64.so.2" --library-path "$lib" "$usr/bin/qemu-system-x86_64" \
    -L "$usr/share/qemu" -L "$usr/share/seabios" -L "$usr/lib/ipxe/qemu" "$@"
END
chmod +x "$output/qemu-system-x86_64"
