"""The two loaders that keep arguments in BLS entries: Red Hat's GRUB, and systemd-boot."""

import posixpath

from rttune.facts.cmdline import split_words
from rttune.tuning.boot import grub_defaults
from rttune.tuning.boot.arguments import TRIAL_ID, Edit, Manual, find_run
from rttune.tuning.boot.entries import BlsEntry, read_entries
from rttune.tuning.boot.grub import Grub
from rttune.tuning.boot.grub_defaults import DEFAULTS
from rttune.tuning.boot.grub_menu import expand
from rttune.tuning.boot.loader import CHECK, Loader, NextBoot, Work
from rttune.tuning.boot.settings import EntryFile, GrubVariable, OneShotEntry, loader_variable
from rttune.tuning.boot.systemd_boot_menu import SystemdBootMenu
from rttune.tuning.boot.text_files import encode, read_text
from rttune.tuning.steps import Step

KERNEL_CMDLINE, VENDOR_CMDLINE = "/etc/kernel/cmdline", "/usr/lib/kernel/cmdline"
_ENTRIES = "/boot/loader/entries"
_KERNELOPTS = {"$kernelopts", "${kernelopts}"}


def _siblings(entries: list[BlsEntry], default: BlsEntry) -> list[BlsEntry]:
    """This installation's entries. A rescue entry stays as it is, to have one that works."""
    ours = (entry for entry in entries if entry.get("linux") and entry.root == default.root)
    return [entry for entry in ours if entry == default or "rescue" not in entry.id]


def _entry_steps(loader: Loader, entry: BlsEntry, edit: Edit, known: list[BlsEntry]) -> list[Step]:
    if (options := edit.on_line(entry.options)) == entry.options:
        return []
    text = entry.with_value("options", options).text
    setting = EntryFile(
        entry.path,
        content=encode(text),
        old_options=entry.options,
        new_options=options,
        known=tuple(one.id for one in known),
    )
    steps = loader.write(entry.path, text)
    return [
        one._replace(setting=setting) if one.setting.label == entry.path else one for one in steps
    ]


def _edit_cmdline_file(loader: Loader, edit: Edit, text: str) -> tuple[Step, ...]:
    lines = text.splitlines(keepends=True)
    comments = "".join(line.rstrip("\n") + "\n" for line in lines if line.lstrip().startswith("#"))
    old = "".join(line for line in lines if not line.lstrip().startswith("#"))
    new = edit.on_line(old)
    return () if new == old else loader.write(KERNEL_CMDLINE, comments + new)


def _trial_entry(loader: Loader, default: BlsEntry, options: str) -> Work:
    entry = default.with_value("options", options).with_value("sort-key", "").with_value("id", "")
    entry = entry.with_value("title", "rttune: trial of new kernel arguments")
    steps = loader.write(f"{posixpath.dirname(default.path)}/{TRIAL_ID}.conf", entry.text)
    if loader.host.exists(KERNEL_CMDLINE) or loader.host.exists(VENDOR_CMDLINE):
        return Work(steps)
    warning = (
        f"Without {KERNEL_CMDLINE}, a kernel installed during the trial may keep its arguments."
    )
    return Work(steps, warnings=(warning,))


class Grubby(Grub):
    name = "grubby"

    def where(self) -> str:
        return "with 'grubby --update-kernel=ALL --remove-args=... --args=...'"

    def _default(self) -> BlsEntry:
        entries = read_entries(self.host, _ENTRIES)
        if not entries:
            raise Manual(f"{_ENTRIES} has no entry")
        choice = self.menu().variables.get("default")
        named = (e for n, e in enumerate(entries) if choice in (e.id, e.get("title"), str(n)))
        return next(named, entries[0])

    def next_boot(self) -> NextBoot:
        entry = self._default()
        line = expand(entry.options, self.menu().variables)
        return NextBoot(" ".join(split_words(line)), entry.get("linux"))

    def keep(self, edit: Edit) -> Work:
        defaults = read_text(self.host, DEFAULTS)
        grub_defaults.check_quoting(defaults)
        default, entries = self._default(), read_entries(self.host, _ENTRIES)
        variables = self.menu().variables
        edit = self._beside_variables(default, edit, variables)
        steps: list[Step] = []
        if defaults:
            steps += self.write(DEFAULTS, grub_defaults.edit_in_place(defaults, edit))
        if text := read_text(self.host, KERNEL_CMDLINE):
            steps += _edit_cmdline_file(self, edit, text)
        shared = False
        for entry in _siblings(entries, default):
            indirect = bool(_KERNELOPTS.intersection(split_words(entry.options)))
            shared |= indirect
            own = Edit(edit.remove) if indirect else edit
            steps += _entry_steps(self, entry, own, entries if entry == default else [])
        if shared:
            setting = GrubVariable(self.beside("grubenv"), "kernelopts")
            steps.append(self.variable_step(setting, edit.on_line(variables.get("kernelopts", ""))))
        return Work(tuple(steps))

    def _beside_variables(self, entry: BlsEntry, edit: Edit, variables: dict[str, str]) -> Edit:
        """What is left to do, given variables such as $tuned_params that others maintain."""
        for word in split_words(entry.options):
            if not word.startswith("$") or word in _KERNELOPTS:
                continue
            theirs = split_words(expand(word, variables))
            groups = tuple(group for group in edit.groups if find_run(theirs, group) is None)
            wanted = {one for group in edit.groups if group not in groups for one in group}
            if clash := [one for one in theirs if edit.removes(one) and one not in wanted]:
                raise Manual(f"'{' '.join(clash)}' comes from {word}, which another tool sets")
            edit = Edit(edit.remove, groups)
        return edit

    def try_once(self, edit: Edit) -> Work:
        default, menu = self._default(), self.menu()
        if menu.variables.get("default") not in (default.id, default.get("title")):
            raise Manual(
                "the default entry is chosen by position, which a trial entry would shift; "
                "name it with 'grubby --set-default'"
            )
        work = _trial_entry(self, default, edit.on_line(self.next_boot().line))
        return work._replace(steps=(*work.steps, self.one_shot_step(menu)))

    def clear_trial(self) -> list[Step]:
        return super().clear_trial() + self.delete(f"{_ENTRIES}/{TRIAL_ID}.conf")


class SystemdBoot(Loader):
    name = "systemd-boot"

    @property
    def menu(self) -> SystemdBootMenu:
        return SystemdBootMenu(self.host)

    def present(self) -> bool:
        marks = ("loader/loader.conf", "EFI/systemd")
        return any(
            self.host.exists(f"{top}/{mark}") for top in self.menu.partitions() for mark in marks
        )

    def where(self) -> str:
        return f"in {KERNEL_CMDLINE}, and run 'kernel-install add' for the kernel"

    def next_boot(self) -> NextBoot:
        entry = self.menu.default()
        return NextBoot(entry.options, entry.get("linux"))

    def keep(self, edit: Edit) -> Work:
        default, entries = self.menu.default(), self.menu.entries()
        # Without either file, kernel-install copies the running line, which lacks the edit.
        own = Edit(("initrd=*", "systemd.machine_id=*")).on_line(default.options)
        text = read_text(self.host, KERNEL_CMDLINE) or read_text(self.host, VENDOR_CMDLINE)
        steps = list(_edit_cmdline_file(self, edit, text or f"{own}\n"))
        for entry in _siblings(entries, default):
            steps += _entry_steps(self, entry, edit, entries if entry == default else [])
        return Work(tuple(steps))

    def try_once(self, edit: Edit) -> Work:
        default, trial = self.menu.default(), f"{TRIAL_ID}.conf"
        if not loader_variable(self.host, "LoaderInfo"):
            raise Manual("it takes an EFI variable, and PREEMPT_RT hides those without efi=runtime")
        if (pending := OneShotEntry().read(self.host)) not in ("", trial):
            raise Manual(f"systemd-boot is already set to boot '{pending}' once")
        if not self.menu.keeps_default_beside(trial):
            raise Manual("a trial entry could become the default; name one in loader.conf")
        work = _trial_entry(self, default, edit.on_line(default.options))
        return work._replace(steps=(*work.steps, Step(CHECK, OneShotEntry(), trial)))

    def clear_trial(self) -> list[Step]:
        pending = OneShotEntry().read(self.host) == f"{TRIAL_ID}.conf"
        paths = (f"{top}/loader/entries/{TRIAL_ID}.conf" for top in self.menu.partitions())
        return ([Step(CHECK, OneShotEntry(), "")] if pending else []) + self.delete(*paths)
