"""Five boot loaders on a Box, each with what its distribution does to their files.

Nothing here uses rttune's parsers. test_stand_ins.py compares it with Debian's own scripts.
"""

import re
import subprocess
from fnmatch import fnmatchcase

from rttune.host.commands import Completed
from tests.support import grub
from tests.support.grub import by_version, environment_block, releases, source_files

MACHINE_ID = "0123456789abcdef0123456789abcdef"
KERNEL_CMDLINE = "/etc/kernel/cmdline"
OSRELEASE = "/proc/sys/kernel/osrelease"
DONE = Completed(0, "", "")


class Loader:
    def __init__(self, box, host):
        self.box, self.host = box, host
        self.booted = None

    def install(self):
        """With an entry for the running kernel. ``regenerate`` then changes no byte."""
        raise NotImplementedError

    def attach(self, host):
        """Give the loader's programs to a host object on this box."""

    def regenerate(self):
        """Write the generated files anew, as a package's hook does."""
        raise NotImplementedError

    def add_argument(self, word):
        """The user's edit in the proper source file, then regenerated."""
        raise NotImplementedError

    def edit_menu_by_hand(self, word):
        """An edit of the default entry in the generated file alone."""
        raise NotImplementedError

    def _start(self):
        """The release and the line."""
        raise NotImplementedError

    def boot(self):
        """The kernel's line. A one-shot is used up, and another kernel becomes the running one."""
        release, line = self._start()
        if self.booted not in (None, release):
            self.box.write(OSRELEASE, release)
        self.booted = release
        return line

    def update_kernel(self, release):
        """Install a kernel that is built like the running one, and run its hooks."""
        self._unpack(release)
        self._kernel_installed(release)

    def _kernel_installed(self, release):
        self.regenerate()

    def _unpack(self, release=None):
        running = self.box.read(OSRELEASE)
        self.box.write(f"/boot/vmlinuz-{release or running}", "kernel")
        self.box.write(f"/boot/initrd.img-{release or running}", "initrd")
        if release and (config := self._text(f"/boot/config-{running}")):
            self.box.write(f"/boot/config-{release}", config.encode())

    def _text(self, path):
        file = self.box.path(path)
        return file.read_text() if file.exists() else ""

    def _replace(self, path, pattern, replacement):
        text, count = re.subn(pattern, replacement, self._text(path), count=1, flags=re.M)
        assert count, f"{path} has no {pattern}"
        self.box.path(path).write_text(text)

    def _extend(self, path, start, word):
        """Add a word to the first line that matches."""
        self._replace(path, f"{start}.*", lambda match: f"{match[0].rstrip()} {word}")

    def _extend_variable(self, path, name, word):
        self._replace(path, f'^({name}=".*)"', lambda match: f'{match[1]} {word}"')

    def _entries(self, folder):
        """File name -> the keys of a BLS entry."""
        return {
            file.name: dict(re.findall(r"(?m)^([\w-]+)[ \t]+(.*?) *$", file.read_text()))
            for file in self.box.path(folder).glob("*.conf")
        }


class DebianGrub(Loader):
    def install(self):
        grub.install_grub(self.box, self.host)

    def attach(self, host):
        grub.add_grub_programs(host)

    def regenerate(self):
        return grub.update_grub(self.box)

    def add_argument(self, word):
        self._extend_variable("/etc/default/grub", "GRUB_CMDLINE_LINUX_DEFAULT", word)
        self.regenerate()

    def edit_menu_by_hand(self, word):
        self._extend(grub.CONFIG, r"^\tlinux\t", word)

    def _start(self):
        image, line = grub.next_boot(self.box)
        return image.partition("vmlinuz-")[2], line


class Grubby(Loader):
    """Fedora's way. RHEL 9.3 and later regenerate entries only with --update-bls-cmdline.

    A real kernel update also regenerates if /etc/default/grub is newer than /etc/kernel/cmdline.
    That is left to the caller, so that no test depends on the clock.
    """

    CONFIG, GRUBENV = "/boot/grub2/grub.cfg", "/boot/grub2/grubenv"
    ENTRIES = "/boot/loader/entries"
    MENU = """load_env
if [ "${next_entry}" ] ; then
   set default="${next_entry}"
   set next_entry=
   save_env next_entry
else
   set default="${saved_entry}"
fi
if [ -n "${boot_counter}" -a "${boot_success}" = "0" ]; then
  if [ "${boot_counter}" = "0" -o "${boot_counter}" = "-1" ]; then
    set default=1
  fi
fi
insmod blscfg
blscfg
"""

    def install(self):
        defaults = 'GRUB_DEFAULT=saved\nGRUB_CMDLINE_LINUX="quiet"\nGRUB_ENABLE_BLSCFG=true'
        self.box.write("/etc/default/grub", defaults)
        self.box.write("/usr/sbin/grub2-mkconfig", "# reads /etc/default/grub", 0o755)
        self.box.write(self.GRUBENV, environment_block(saved_entry="", boot_success=1))
        self._unpack()
        self.regenerate()
        self._kernel_installed("0-rescue")
        self._kernel_installed(self.box.read(OSRELEASE))
        self.regenerate()
        self.attach(self.host)

    def attach(self, host):
        host.programs["grub2-mkconfig"] = self._mkconfig
        host.programs["grub2-script-check"] = grub.script_check

    def regenerate(self):
        return self._mkconfig(self.host, ["-o", self.CONFIG])

    def _mkconfig(self, host, arguments):
        names = ("GRUB_CMDLINE_LINUX", "GRUB_CMDLINE_LINUX_DEFAULT")
        done = source_files([self.box.path("/etc/default/grub")], *names)
        if done.status:
            return done
        # Wherever the menu goes, the entries are rewritten, the rescue entry too.
        if "--no-grubenv-update" not in arguments:
            line = " ".join(["root=/dev/sda1 ro", *done.stdout.split("\0")[:2]])
            self.box.write(KERNEL_CMDLINE, line)
            for file in self.box.path(self.ENTRIES).glob(f"{MACHINE_ID}-*.conf"):
                path = f"{self.ENTRIES}/{file.name}"
                self._replace(path, "^options.*", lambda _: f"options {line}")
        if "-o" not in arguments:
            return Completed(0, self.MENU, "")
        self.box.write(arguments[arguments.index("-o") + 1], self.MENU.encode())
        return DONE

    def _kernel_installed(self, release):
        words = (self._text(KERNEL_CMDLINE) or self._text("/proc/cmdline")).split()
        self.box.write(
            f"{self.ENTRIES}/{MACHINE_ID}-{release}.conf",
            f"title Fedora Linux ({release})\nversion {release}\nlinux /vmlinuz-{release}\n"
            f"initrd /initramfs-{release}.img\noptions {' '.join(words)}\n"
            "grub_users $grub_users\ngrub_arg --unrestricted\ngrub_class fedora",
        )
        block = self._text(self.GRUBENV).rstrip("#")
        block = re.sub("(?<=saved_entry=).*", f"{MACHINE_ID}-{release}", block)
        self.box.path(self.GRUBENV).write_text(block.ljust(1024, "#"))

    def add_argument(self, word):
        self._extend_variable("/etc/default/grub", "GRUB_CMDLINE_LINUX", word)
        self.regenerate()

    def edit_menu_by_hand(self, word):
        saved = re.search("saved_entry=(.*)", self._text(self.GRUBENV))[1]
        self._extend(f"{self.ENTRIES}/{saved}.conf", "^options", word)

    def _start(self):
        variables = grub.read_environment(self.box, self.GRUBENV)
        entries = self._entries(self.ENTRIES)
        choice = variables.get("next_entry") or variables.get("saved_entry")
        entry = entries.get(f"{choice}.conf") or entries[max(entries, key=by_version)]
        line = re.sub(r"\$(\w+)", lambda match: variables.get(match[1], ""), entry["options"])
        return entry["linux"].partition("vmlinuz-")[2], grub.as_grub_passes(line)


class SystemdBoot(Loader):
    ESP = "/boot/efi"
    ENTRIES = f"{ESP}/loader/entries"
    VARIABLE = "/sys/firmware/efi/efivars/{}-4a67b082-0a4c-41cf-b6c7-440b29bb8c4f"

    def install(self):
        self.box.write(f"{self.ESP}/EFI/systemd/systemd-bootx64.efi", "loader")
        self.box.write(f"{self.ESP}/loader/loader.conf", f"#timeout 3\ndefault {MACHINE_ID}-*")
        self.box.write(KERNEL_CMDLINE, "root=/dev/sda1 ro quiet")
        self.box.write("/etc/machine-id", MACHINE_ID)
        self.set_variable("LoaderInfo", "systemd-boot 252")
        self._unpack()
        self.regenerate()
        self.attach(self.host)

    def attach(self, host):
        def bootctl(host, arguments):
            names = {"set-oneshot": "LoaderEntryOneShot", "set-default": "LoaderEntryDefault"}
            self.set_variable(names[arguments[0]], arguments[1])
            return DONE

        host.programs["bootctl"] = bootctl

    def set_variable(self, name, text):
        path = self.VARIABLE.format(name)
        self.box.remove(path)
        if text:
            self.box.write(path, b"\7\0\0\0" + f"{text}\0".encode("utf-16-le"))

    def _variable(self, name):
        file = self.box.path(self.VARIABLE.format(name))
        return file.read_bytes()[4:].decode("utf-16-le").rstrip("\0") if file.exists() else ""

    def regenerate(self):
        """update-initramfs -u -k all, whose hook runs kernel-install."""
        for release in releases(self.box):
            self._kernel_installed(release)

    def _kernel_installed(self, release):
        if self.box.path(KERNEL_CMDLINE).exists():
            words = self._text(KERNEL_CMDLINE).split()
        else:
            running = self._text("/proc/cmdline").split()
            words = [word for word in running if not word.startswith(("BOOT_IMAGE=", "initrd="))]
        if "systemd.machine_id=" not in " ".join(words):
            words.append(f"systemd.machine_id={MACHINE_ID}")
        folder = f"/{MACHINE_ID}/{release}"
        self.box.write(f"{self.ESP}{folder}/linux", "kernel")
        self.box.write(f"{self.ESP}{folder}/initrd.img-{release}", "initrd")
        self.box.write(
            f"{self.ENTRIES}/{MACHINE_ID}-{release}.conf",
            f"title      Debian\nversion    {release}\nmachine-id {MACHINE_ID}\n"
            f"sort-key   debian\noptions    {' '.join(words)}\nlinux      {folder}/linux\n"
            f"initrd     {folder}/initrd.img-{release}",
        )

    def add_argument(self, word):
        if not self.box.path(KERNEL_CMDLINE).exists():
            self.box.write(KERNEL_CMDLINE, "root=/dev/sda1 ro quiet")
        self._extend(KERNEL_CMDLINE, "^[^#]", word)
        self.regenerate()

    def edit_menu_by_hand(self, word):
        self._extend(f"{self.ENTRIES}/{self._chosen()}", "^options", word)

    def _chosen(self, once=""):
        entries = self._entries(self.ENTRIES)
        names = sorted(entries, key=by_version, reverse=True)
        names.sort(key=lambda name: "sort-key" not in entries[name])
        configured = re.findall(
            r"(?m)^default\s+(\S+)", self._text(f"{self.ESP}/loader/loader.conf")
        )
        patterns = [once, self._variable("LoaderEntryDefault"), *configured[-1:], "*"]
        return next(name for one in patterns for name in names if fnmatchcase(name, one))

    def _start(self):
        name = self._chosen(self._variable("LoaderEntryOneShot"))
        self.set_variable("LoaderEntryOneShot", "")
        entry = self._entries(self.ENTRIES)[name]
        return entry["version"], entry["options"]


class UBootMenu(Loader):
    CONFIG, DEFAULTS = "/boot/extlinux/extlinux.conf", "/etc/default/u-boot"
    DROP_INS = ("/usr/share/u-boot-menu/conf.d", "/etc/u-boot-menu/conf.d")
    # In the shell that has read the user's files, since those may redefine any command.
    SETTINGS = r"""
if [ -z "$U_BOOT_PARAMETERS" ] && [ -f /etc/kernel/cmdline ]; then
    U_BOOT_PARAMETERS=$(sed 's/root=[^ ]*//; s/^ *//' </etc/kernel/cmdline)
    : "${U_BOOT_ROOT:=$(sed -E 's/.*(root=[^ ]*).*/\1/' </etc/kernel/cmdline)}"
fi
: "${U_BOOT_ROOT:=root=/dev/sda1}" "${U_BOOT_PARAMETERS:=ro quiet}"
printf '%s\0' "$U_BOOT_UPDATE" "$U_BOOT_DEFAULT" "$U_BOOT_ROOT" "$U_BOOT_PARAMETERS" \
    "$(echo "${U_BOOT_PARAMETERS}" | sed -e 's| quiet||') single"
"""

    def install(self):
        self.box.write(self.DEFAULTS, '#U_BOOT_UPDATE="true"\nU_BOOT_PARAMETERS="ro quiet"')
        self.box.write("/etc/fstab", "/dev/sda1 / ext4 defaults 0 1")
        self.box.write("/usr/sbin/u-boot-update", f"# reads {' '.join(self.DROP_INS)}", 0o755)
        self._unpack()
        self.regenerate()
        self.attach(self.host)

    def attach(self, host):
        host.programs["u-boot-update"] = lambda host, arguments: self.regenerate()

    def regenerate(self):
        files = [file for file in [self.box.path(self.DEFAULTS)] if file.exists()]
        for folder in self.DROP_INS:
            files += sorted(self.box.path(folder).glob("*.conf"))
        script = "\n".join(["set -e", *(file.read_text() for file in files), self.SETTINGS])
        script = script.replace(KERNEL_CMDLINE, str(self.box.path(KERNEL_CMDLINE)))
        done = subprocess.run(["sh", "-c", script], capture_output=True, text=True, check=False)
        if done.returncode:
            return Completed(done.returncode, "", done.stderr)
        update, default, root, parameters, rescue, _ = done.stdout.split("\0")
        if update not in ("", "true"):
            return DONE
        text = (
            f"## {self.CONFIG}\n## Do not edit this file manually, use: u-boot-update\n\n"
            f"default {default or 'l0'}\nmenu title U-Boot menu\nprompt 0\ntimeout 50\n"
        )
        for number, release in enumerate(releases(self.box)):
            for suffix, note, words in (("", "", parameters), ("r", " (rescue target)", rescue)):
                text += (
                    f"\nlabel l{number}{suffix}\n\tmenu label Debian {release}{note}\n"
                    f"\tlinux /boot/vmlinuz-{release}\n\tinitrd /boot/initrd.img-{release}\n"
                    f"\tappend {root} {words}\n"
                )
        self.box.write(self.CONFIG, text)
        return DONE

    def add_argument(self, word):
        self._extend_variable(self.DEFAULTS, "U_BOOT_PARAMETERS", word)
        self.regenerate()

    def edit_menu_by_hand(self, word):
        self._extend(self.CONFIG, r"^\tappend", word)

    def _start(self):
        text = self._text(self.CONFIG)
        default = re.search(r"(?m)^default (\S+)", text)[1]
        pattern = rf"(?ms)^label {default}\n.*?vmlinuz-(\S+).*?^\s*append ([^\n]*)"
        release, line = re.search(pattern, text).groups()
        return release, " ".join(line.split())


class RaspiFirmware(Loader):
    """Debian's own kernel cannot ask the firmware for tryboot, so there is no one-shot."""

    CONFIG, LINE = "/boot/firmware/config.txt", "/boot/firmware/cmdline.txt"
    EXTRA = "/etc/default/raspi-extra-cmdline"

    def install(self):
        hook = f'cmdline_custom="{self.EXTRA}"'
        self.box.write("/etc/kernel/postinst.d/z50-raspi-firmware", hook, 0o755)
        self.box.write("/etc/default/raspi-firmware", "#CMA=64M\nROOTPART=/dev/sda1")
        self.box.write(self.EXTRA, "quiet")
        self._unpack()
        self.regenerate()

    def regenerate(self):
        defaults = [self.box.path("/etc/default/raspi-firmware")]
        root, cma, consoles, _ = source_files(defaults, "ROOTPART", "CMA", "CONSOLES").stdout.split(
            "\0"
        )
        release = releases(self.box)[0]
        self.box.write(f"/boot/firmware/vmlinuz-{release}", "kernel")
        self.box.write(f"/boot/firmware/initrd.img-{release}", "initrd")
        self.box.write(
            self.CONFIG,
            "# Do not modify this file!\narm_64bit=1\nenable_uart=1\nupstream_kernel=1\n"
            f"kernel=vmlinuz-{release}\ninitramfs initrd.img-{release}\n"
            + self._text("/etc/default/raspi-firmware-custom"),
        )
        first = "".join(f" console={one}" for one in consoles.split())
        first = "console=tty0" if consoles in ("", "auto") else first
        cma = "" if cma == "0" else f"cma={cma or '64M'}"
        extra = self._text(self.EXTRA).rstrip("\n")
        line = f"{first} root={root} rw fsck.repair=yes net.ifnames=0 {cma} rootwait {extra}"
        self.box.write(self.LINE, line)

    def add_argument(self, word):
        self.box.write(self.EXTRA, f"{self._text(self.EXTRA).strip()} {word}".strip())
        self.regenerate()

    def edit_menu_by_hand(self, word):
        self._extend(self.LINE, "^", word)

    def _start(self):
        release = re.search(r"(?m)^kernel=vmlinuz-(.*)", self._text(self.CONFIG))[1]
        return release, " ".join(self._text(self.LINE).partition("\n")[0].split())


LOADERS = {
    "grub": DebianGrub,
    "grubby": Grubby,
    "systemd-boot": SystemdBoot,
    "extlinux": UBootMenu,
    "raspberry-pi": RaspiFirmware,
}
