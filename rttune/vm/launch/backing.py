"""The guest's RAM: attached, preallocated huge pages on the node of the real-time CPUs."""

import re
from collections import Counter

from rttune.audit.rule import Case
from rttune.facts.cpuset import parse_list
from rttune.facts.qemu_cmdline import Options, QemuArgument, is_off, is_on, parse_size
from rttune.text import plural
from rttune.units import format_size
from rttune.vm.launch.draft import Bytes, CommandDraft, Value
from rttune.vm.memory import HugePages, huge_pages_near, hugetlbfs_page_bytes

CHECK = "vm.memory-backing"
_MEMFD, _FILE = "memory-backend-memfd", "memory-backend-file"
_FILE_KEYS = ("mem-path", "discard-data", "align", "offset", "pmem", "readonly", "rom")
# In a folder, QEMU makes a file without a name, which nothing else can depend on.
_SCRATCH_FOLDERS = ("/dev/shm", "/run/shm", "/tmp")
_PLUGGED = re.compile("pc-dimm|nvdimm|virtio-p?mem")
# Saved states and migration know the RAM by the name that the board gives it.
_BOARD_RAM = {"x86_64": "pc.ram", "aarch64": "mach-virt.ram"}


def _arguments_of(draft: CommandDraft, backends: list[Options]) -> list[QemuArgument]:
    return [argument for argument in draft.all("object") if argument.options in backends]


def _ram_backends(draft: CommandDraft) -> list[QemuArgument]:
    """Those of the board and its NUMA nodes, which add up to ``-m``."""
    command = draft.command
    ids = {node.get("memdev") for node in command.each("numa")}
    ids.add(command.merged("machine").get("memory-backend"))
    named = [one for one in command.memory_backends if one.get("id", "") in ids]
    return _arguments_of(draft, named)


def _unused_backends(draft: CommandDraft) -> list[QemuArgument]:
    def is_named_elsewhere(backend: QemuArgument) -> bool:
        name = re.escape(backend.options.get("id", ""))
        use = re.compile(rf'(?:memdev|backend|value)"?\s*[=:]\s*"?{name}(?![\w.-])')
        return any(use.search(other.value) for other in draft.arguments)

    command = draft.command
    attached = command.attached_backends
    unattached = [one for one in command.memory_backends if one not in attached]
    return [one for one in _arguments_of(draft, unattached) if not is_named_elsewhere(one)]


def _size(backend: Options) -> int:
    return parse_size(backend.get("size", "0"), "b")


def _page_bytes_of(case: Case, pages: HugePages, backend: Options) -> int | None:
    """None for a backend of ordinary pages."""
    if backend["qom-type"] == _MEMFD and is_on(backend.get("hugetlb")):
        return parse_size(backend.get("hugetlbsize", "0"), "b") or pages.default_bytes
    if backend["qom-type"] == _FILE:
        return hugetlbfs_page_bytes(case.facts, backend.get("mem-path", ""), pages.default_bytes)
    return None


def _may_change_type(backend: Options) -> bool:
    if backend["qom-type"] == _FILE:
        private = not is_on(backend.get("share"))
        return private or backend.get("mem-path", "").rstrip("/") in _SCRATCH_FOLDERS
    return backend["qom-type"] in (_MEMFD, "memory-backend-ram")


def _attach(draft: CommandDraft, case: Case, pages: HugePages, architecture: str) -> str:
    """Give the board a backend, and say where it came from."""
    command = draft.command
    usable = (
        backend
        for backend in _unused_backends(draft)
        if _may_change_type(backend.options) or _page_bytes_of(case, pages, backend.options)
    )
    if spare := next(usable, None):
        name, size = spare.options.get("id", "ram"), _size(spare.options)
        wanted = command.ram_bytes if command.has("m") or not size else size
        draft.edit(spare, {} if wanted == size else {"size": Bytes(wanted)})
        said = f"Backend {name} was attached to nothing: QEMU held it, and the guest never saw it."
    else:
        name, wanted, said = _BOARD_RAM.get(architecture, "ram"), command.ram_bytes, ""
        draft.add("-object", f"{_MEMFD},id={name},size={format_size(wanted)}")
    if not command.has("m"):
        draft.add("-m", format_size(wanted))
    draft.set("machine", {"memory-backend": name})
    draft.remove(draft.all("mem-path"))
    return said


def _into_huge_pages(
    draft: CommandDraft, case: Case, pages: HugePages, backend: QemuArgument
) -> None:
    options, size = backend.options, _size(backend.options)
    settings: dict[str, Value | None] = {}
    page_bytes = _page_bytes_of(case, pages, options)
    if page_bytes is None and not _may_change_type(options):
        path = options.get("mem-path", options["qom-type"])
        text = f"The RAM in {path} stays in ordinary pages: another program may use that file."
        draft.note(text, "Move it to a hugetlbfs mount, such as /dev/hugepages.")
    elif page_bytes is None:
        all_bytes = draft.command.ram_bytes + draft.command.module_bytes
        page_bytes = case.profile.hugepage_size_bytes or pages.best_size(all_bytes)
        settings |= dict.fromkeys(_FILE_KEYS)
        settings |= {"qom-type": _MEMFD, "hugetlb": True, "hugetlbsize": Bytes(page_bytes)}
    if page_bytes and size % page_bytes:
        settings["size"] = Bytes(size + -size % page_bytes)
    if not is_on(options.get("prealloc")):
        settings |= {"prealloc": True, "reserve": None}
    draft.edit(backend, settings)


def _keep_near_and_unmerged(draft: CommandDraft, pages: HugePages) -> None:
    for backend in _arguments_of(draft, draft.command.attached_backends):
        options = backend.options
        settings: dict[str, Value | None] = {"merge": False} if is_on(options.get("merge")) else {}
        nodes = parse_list(options.get("host-nodes", "") if options.get("policy") == "bind" else "")
        if pages.node is not None and not (nodes and nodes <= pages.near):
            settings |= {"host-nodes": [pages.node], "policy": "bind"}
        draft.edit(backend, settings)
    command = draft.command
    merge = command.merged("machine").get("mem-merge")
    if not all(is_off(backend.get("merge", merge)) for backend in command.attached_backends):
        draft.set("machine", {"mem-merge": False})


def _note_shortage(draft: CommandDraft, case: Case, pages: HugePages) -> None:
    needed: Counter[int] = Counter()
    for backend in draft.command.attached_backends:
        if page_bytes := _page_bytes_of(case, pages, backend):
            needed[page_bytes] += -(-_size(backend) // page_bytes)
    where = "" if pages.node is None else f" on node {pages.node}"
    for page_bytes, count in needed.items():
        size, free = format_size(page_bytes), pages.free.get(page_bytes, 0)
        wanted = f"The VM needs {plural(count, 'huge page')} of {size}{where}"
        if pages.unseen:
            draft.note(f"{wanted}; {pages.unseen}.")
        elif free < count:
            remedy = (
                f'Set memory = "{format_size(count * page_bytes)}" and hugepage_size = "{size}" '
                f"under [vm] in the profile, and run 'rttune apply'. Or do without: --skip {CHECK}"
            )
            text = f"{wanted}, and the pool has {free:,} free."
            draft.note(text, remedy, blocks_start=True)


def _plugged_bytes(draft: CommandDraft) -> int:
    """What the memory devices take of the room between the RAM and ``maxmem``."""
    command = draft.command
    devices = command.each("device")
    ids = {device.get("memdev") for device in devices if _PLUGGED.match(device.get("driver", ""))}
    return sum(_size(one) for one in command.memory_backends if one.get("id", "") in ids)


def _grow_last_node(draft: CommandDraft, growth_bytes: int) -> None:
    """Nodes with ``mem=`` share the board's backend, and must add up to it."""
    if nodes := [node for node in draft.all("numa") if "mem" in node.options]:
        size = parse_size(nodes[-1].options["mem"], "m")
        draft.edit(nodes[-1], {"mem": Bytes(size + growth_bytes)})


def _raise_maxmem(draft: CommandDraft, growth_bytes: int) -> str:
    """Where the rounded sizes leave no room below it, it grows as they did."""
    stated = [argument for argument in draft.all("m") if "maxmem" in argument.options]
    if not stated or growth_bytes <= 0:
        return ""
    maxmem = parse_size(stated[-1].options["maxmem"], "b")
    if maxmem > draft.command.ram_bytes + _plugged_bytes(draft):
        return ""
    draft.edit(stated[-1], {"maxmem": Bytes(maxmem + growth_bytes)})
    return f"maxmem grows to {format_size(maxmem + growth_bytes)}, which keeps the room above it."


def back_with_huge_pages(draft: CommandDraft, case: Case, architecture: str) -> None:
    pages = huge_pages_near(case.facts, case.cpus.realtime)
    node = "" if pages.node is None else f" on node {pages.node}, beside the real-time CPUs,"
    why = f"The guest's RAM is now preallocated in huge pages{node} and never merged."
    with draft.explaining(CHECK, why) as reasons:
        if not _ram_backends(draft):
            reasons.insert(0, _attach(draft, case, pages, architecture))
        before = sum(_size(backend.options) for backend in _ram_backends(draft))
        total_before = before + _plugged_bytes(draft)
        # Memory modules are RAM too. An NVDIMM or shared memory has a purpose of its own.
        for backend in _ram_backends(draft) + _arguments_of(draft, draft.command.module_backends):
            _into_huge_pages(draft, case, pages, backend)
        after = sum(_size(backend.options) for backend in _ram_backends(draft))
        if after != before:
            draft.set("m", {"size": Bytes(after)})
            reasons.append(f"It grows to {format_size(after)}, a whole number of pages.")
            _grow_last_node(draft, after - before)
        reasons.append(_raise_maxmem(draft, after + _plugged_bytes(draft) - total_before))
        _keep_near_and_unmerged(draft, pages)
    with draft.explaining(CHECK, "Nothing uses this backend, so it only took the host's memory."):
        draft.remove(_unused_backends(draft))
    _note_shortage(draft, case, pages)


def lock_memory(draft: CommandDraft) -> None:
    why = "Preallocated is not locked: the host could still page out QEMU itself."
    with draft.explaining("vm.memory-locked", why):
        if draft.all("realtime"):
            if not draft.command.locks_memory:
                draft.set("realtime", {"mlock": True})
        # QEMU takes the last -overcommit alone.
        elif not is_on((draft.command.each("overcommit") or [{}])[-1].get("mem-lock")):
            draft.set("overcommit", {"mem-lock": True})
