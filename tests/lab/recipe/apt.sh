# Sourced. Reads this machine's Debian sources for any architecture, and leaves its apt alone.
# shellcheck shell=sh

debian_sources() {
    grep -lsE '^(deb|Types:)' /etc/apt/sources.list /etc/apt/sources.list.d/debian.sources | grep . ||
        { echo "found no Debian sources in /etc/apt; the lab is built on Debian 12" >&2 && exit 1; }
}

# Usage: private_apt FOLDER ARCHITECTURE. From then on, apt's programs see an empty machine.
private_apt() {
    mkdir -p "$1/lists/partial" "$1/archives/partial" "$1/sources"
    : >"$1/status"
    # shellcheck disable=SC2046
    cp $(debian_sources) "$1/sources"
    cat >"$1/apt.conf" <<END
APT::Architecture "$2";
APT::Architectures { "$2"; };
APT::Install-Recommends "false";
APT::Sandbox::User "$(id -un)";
Acquire::Languages "none";
Dir::Cache "$1";
Dir::State "$1";
Dir::State::status "$1/status";
Dir::Etc::SourceList "/dev/null";
Dir::Etc::SourceParts "$1/sources";
END
    export APT_CONFIG="$1/apt.conf"
    apt-get -qq update
}
