"""Finding a profile by name or path, and merging what it extends."""

from contextlib import suppress
from pathlib import Path

from rttune.audit.catalogue import Catalogue
from rttune.audit.profile import DEFAULT_PROFILE as DEFAULT_PROFILE
from rttune.audit.profile import Profile, Settings, build_profile
from rttune.errors import RttuneError, as_user_error, did_you_mean
from rttune.toml import MAX_FILE_BYTES, SHIPPED, parse_toml, read_shipped

SHIPPED_PROFILES = ("kvm-host", "kvm-host-max", "rt-guest", "bare-metal", "mixed-criticality")
MAX_EXTENDS_DEPTH = 16
_SHIPPED_FOLDER = Path(SHIPPED, "profiles")


def load_profile(name_or_path: str, catalogue: Catalogue) -> Profile:
    first = path = _locate(name_or_path, Path())
    chain: dict[Path, Settings] = {}
    while True:
        if path.resolve() in chain:
            raise RttuneError(f"{path} extends itself through a cycle.", "Remove one 'extends'.")
        if len(chain) > MAX_EXTENDS_DEPTH:
            raise RttuneError(
                f"{first}: 'extends' goes past the limit of {MAX_EXTENDS_DEPTH} levels.",
                "Merge some of the files.",
            )
        chain[path.resolve()] = settings = _read(path, catalogue)
        if path.parent == _SHIPPED_FOLDER and "extends" not in settings:
            break
        path = _locate(settings.pop("extends", DEFAULT_PROFILE), path.parent)
    merged: Settings = {}
    for path, settings in reversed(chain.items()):
        merged = merge_settings(merged, settings)
        if both := sorted({*merged.get("allow", ())} & {*merged.get("decline", ())}):
            raise RttuneError(
                f"{path} allows {', '.join(both)}, which a profile that it extends declines.",
                "Take it out of 'allow', or give this file a 'decline' list without it.",
            )
    own = (path for path in chain if path.parent != _SHIPPED_FOLDER.resolve())
    files = {str(path): digest for path in own if (digest := _digest(path))}
    return build_profile(first.stem, merged)._replace(files=files)


def shipped_profiles() -> list[Profile]:
    """Their files are not validated, so they take no catalogue."""
    return [load_profile(name, {}) for name in SHIPPED_PROFILES]


def edited_since(profile: Profile) -> list[str]:
    """The profile's files that hold something else now than when it was read."""
    return [path for path, then in profile.files.items() if _digest(Path(path)) not in (then, None)]


def _digest(path: Path) -> str | None:
    """None for what cannot be read a second time, such as a pipe."""
    import hashlib

    with suppress(OSError):
        if path.is_file():
            with path.open("rb") as file:
                return hashlib.sha256(file.read(MAX_FILE_BYTES + 1)).hexdigest()
    return None


def merge_settings(base: Settings, own: Settings) -> Settings:
    """Tables merge key by key; any other value, a list too, replaces the inherited one."""
    merged = base | own
    if "decline" in own and "allow" in base and "allow" not in own:
        merged["allow"] = [cost for cost in base["allow"] if cost not in own["decline"]]
    for key, value in own.items():
        if isinstance(value, dict) and isinstance(base.get(key), dict):
            inherited = base[key]
            if key == "cpus" and value.keys() & {"realtime", "cores", "near"}:
                rivals = ("cores", "near") if "realtime" in value else ("realtime",)
                inherited = {name: old for name, old in inherited.items() if name not in rivals}
            merged[key] = merge_settings(inherited, value)
    return merged


def _locate(name: str, folder: Path) -> Path:
    if name.strip().lower() in SHIPPED_PROFILES:
        return _SHIPPED_FOLDER / f"{name.strip().lower()}.toml"
    with as_user_error(OSError, f"Cannot read {name}", "Check the path."):
        for path in (folder / name, folder / f"{name}.toml"):
            if path.exists() and not path.is_dir():
                return path
    if "/" in name or name.endswith(".toml"):
        raise RttuneError(
            f"There is no profile file {folder / name}.", "'rttune profile init' writes one."
        )
    raise RttuneError(f"There is no profile '{name}'.", did_you_mean(name, SHIPPED_PROFILES))


def _read(path: Path, catalogue: Catalogue) -> Settings:
    if path.parent == _SHIPPED_FOLDER:
        return read_shipped(f"profiles/{path.name}")
    with as_user_error(OSError, f"Cannot read {path}", "Check its mode."), path.open("rb") as file:
        settings = parse_toml(file.read(MAX_FILE_BYTES + 1), str(path))
    if not settings:
        # A failed copy must not pass for the default profile.
        raise RttuneError(
            f"{path} holds no setting.", f'Restore it, or write: extends = "{DEFAULT_PROFILE}"'
        )
    from rttune.audit.schemas import validate_profile

    return validate_profile(settings, str(path), catalogue)
