"""The part of a libvirt domain that checks read, and so all that a snapshot keeps of it."""

import re

_LIBVIRT_TAG = re.compile(r"(/?(?:hostdev|interface|source)|address)[ \t\r\n/>]")
_LIBVIRT_ATTRIBUTE = re.compile(
    r"""[ \t\r\n](type|managed|domain|bus|slot|function)=["']([a-zA-Z0-9]*)["']"""
)


def libvirt_devices(text: str) -> str:
    """Of a domain's XML only the tags that name host devices, one a line, and no text at all."""
    lines = []
    for piece in re.sub(r"(?s)<!--.*?(?:-->|\Z)", "", text).split("<")[1:]:
        if match := _LIBVIRT_TAG.match(piece):
            found = _LIBVIRT_ATTRIBUTE.findall(piece.partition(">")[0])
            lines.append("".join([f"<{match[1]}", *(f" {k}='{v}'" for k, v in found), ">\n"]))
    return "".join(lines)
