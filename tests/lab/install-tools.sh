#!/bin/sh
# Usage: install-tools.sh [PACKAGE...]
# Installs the programs that build and run the lab. Kernels and tuning daemons go into the image.
exec sh "$(dirname "$0")/../../scripts/install-debs.sh" debian-archive-keyring e2fsprogs \
    mmdebstrap openssh-client qemu-system-x86 qemu-utils util-linux "$@"
