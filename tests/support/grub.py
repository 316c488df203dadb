"""A Debian-like GRUB on a Box. Its generator sources the same files as the real one, with sh."""

import re
import shlex
import subprocess

from rttune.host.commands import Completed

CONFIG, GRUBENV, CUSTOM = (f"/boot/grub/{name}" for name in ("grub.cfg", "grubenv", "custom.cfg"))
DEFAULTS = 'GRUB_DEFAULT=0\nGRUB_CMDLINE_LINUX_DEFAULT="quiet"\nGRUB_CMDLINE_LINUX=""'
_HEADER = """load_env
if [ "${next_entry}" ] ; then
   set default="${next_entry}"
   set next_entry=
   save_env next_entry
else
   set default="%s"
fi
"""
_FOOTER = "if [ -f $prefix/custom.cfg ]; then\n  source $prefix/custom.cfg\nfi\n"


def environment_block(**variables):
    lines = "".join(f"{name}={value}\n" for name, value in variables.items())
    return f"# GRUB Environment Block\n{lines}".encode().ljust(1024, b"#")


def install_grub(box, host, defaults=DEFAULTS, kernels=None, drop_ins=True):
    """The menu has an entry and a recovery entry for each /boot/vmlinuz-*, newest first."""
    box.write("/etc/default/grub", defaults)
    if drop_ins:
        box.mkdir("/etc/default/grub.d")
    box.write("/usr/sbin/grub-mkconfig", f"# reads /etc/default/grub{'.d' * drop_ins}", 0o755)
    for release in kernels or [box.read("/proc/sys/kernel/osrelease")]:
        box.write(f"/boot/vmlinuz-{release}", "kernel")
    box.write(GRUBENV, environment_block())
    add_grub_programs(host)
    update_grub(box)


def add_grub_programs(host):
    """For another host object on a box that has GRUB already."""
    host.programs["grub-mkconfig"] = _mkconfig
    host.programs["grub-script-check"] = script_check


def _mkconfig(host, arguments):
    return update_grub(host.box, arguments[1] if arguments else None)


def source_files(files, *names):
    """Source the files with sh. The output holds the variables' values, each ended by a NUL."""
    # Defaults files call these two to name the distribution.
    script = "set -e\nsed() { echo Test; }\nlsb_release() { echo Test; }\n"
    script += "".join(f". {shlex.quote(str(file))}\n" for file in files)
    script += r'printf "%s\0" ' + " ".join(f'"${name}"' for name in names)
    done = subprocess.run(["sh", "-c", script], capture_output=True, text=True, check=False)
    return Completed(done.returncode, "" if done.returncode else done.stdout, done.stderr)


def by_version(text):
    return [int(part) if n % 2 else part for n, part in enumerate(re.split(r"(\d+)", text))]


def releases(box):
    """Of the kernels in /boot, newest first."""
    names = (image.name.removeprefix("vmlinuz-") for image in box.path("/boot").glob("vmlinuz-*"))
    return sorted(names, key=by_version, reverse=True)


def update_grub(box, output=CONFIG):
    """Without an output, the menu goes to stdout."""
    files = [box.path("/etc/default/grub")]
    if "grub.d" in box.read("/usr/sbin/grub-mkconfig"):
        files += sorted(box.path("/etc/default/grub.d").glob("*.cfg"))
    done = source_files(files, "GRUB_DEFAULT", "GRUB_CMDLINE_LINUX", "GRUB_CMDLINE_LINUX_DEFAULT")
    if done.status:
        return done
    default, always, normal, _ = done.stdout.split("\0")
    text = _HEADER % ("${saved_entry}" if default == "saved" else default or "0")
    for image in (f"vmlinuz-{release}" for release in releases(box)):
        for suffix, words in (("", f"{always} {normal}"), ("-recovery", f"single {always}")):
            text += (
                f"menuentry 'Linux {image}{suffix}' --id {image}{suffix} {{\n"
                f"\tinsmod ext2\n\tlinux\t/boot/{image} root=/dev/sda1 ro {words}\n}}\n"
            )
    if output is None:
        return Completed(0, text + _FOOTER, "")
    box.write(output, (text + _FOOTER).encode())
    return Completed(0, "", "")


def script_check(host, arguments):
    text = host.box.read(arguments[0])
    broken = text.count("{") != text.count("}") or text.count('"') % 2
    return Completed(1, "", "error: syntax error.") if broken else Completed(0, "", "")


def read_environment(box, path):
    """The variables of a grubenv, as GRUB finds them at boot. It then empties next_entry."""
    block = box.path(path).read_text()
    variables = dict(re.findall(r"(?m)^(\w+)=(.*)$", block))
    if variables.get("next_entry"):
        box.path(path).write_text(re.sub("(?<=next_entry=).*", "", block).ljust(1024, "#"))
    return variables


def as_grub_passes(line):
    return " ".join(f'"{word}"' if " " in word else word for word in shlex.split(line))


def next_boot(box):
    """Boot: the image, and the kernel's arguments without BOOT_IMAGE=. A one-shot is used up."""
    variables = read_environment(box, GRUBENV)
    text = box.read(CONFIG) + "\n" + (box.read(CUSTOM) if box.path(CUSTOM).exists() else "")
    choice = re.findall(r'set default="(.*)"', text)[-1]
    choice = choice.replace("${saved_entry}", variables.get("saved_entry", "0"))
    choice = variables.get("next_entry") or choice
    entries = re.findall(r"(?s)--id (\S+) [^{\n]*\{.*?\tlinux\s+(\S+) ([^\n]*)", text)
    named = [entry for n, entry in enumerate(entries) if choice in (entry[0], str(n))]
    _, image, line = (named or entries)[0]
    return image, as_grub_passes(line)


def next_boot_line(box):
    return next_boot(box)[1]
