#!/bin/sh
# Usage: unpack-debs.sh FOLDER PACKAGE...
# Unpacks Debian packages whose programs tests run, but which would change this machine's boot.
set -eu
folder=$1
shift

downloads=$(mktemp -d)
trap 'rm -rf "$downloads"' EXIT
(cd "$downloads" && apt-get -qq -o APT::Sandbox::User="$(id -un)" download "$@")
for package in "$downloads"/*.deb; do
    dpkg-deb --extract "$package" "$folder"
done
