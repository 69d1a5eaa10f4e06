"""Keeping the JSON that was rendered from an object on that object, so it is made only once."""

from typing import Any, Protocol

from msgspec.structs import force_setattr

MAX_SHAPES = 8
MAX_JSON_BYTES = 2**16
# What Python spends on each piece of JSON besides its bytes, and on a dictionary for more.
BYTES_PER_JSON = 90
BYTES_PER_DICTIONARY = 190

_set: Any = force_setattr  # the only way to set an attribute of a frozen Struct


class Keeper(Protocol):
    def charge(self, size: int) -> None:
        """Is told by how many bytes one of its objects has grown or shrunk."""


class KeepsJson:
    """A base for a frozen Struct. An instance keeps JSON only while a keeper is paying for it.

    These slots are not fields of the Struct. So they are never encoded or compared, and a changed
    copy of the object starts without them. The newest JSON for a list has a slot of its own,
    because reaching into a dictionary for each of many objects misses the processor's cache twice
    as often.
    """

    __slots__ = ("keeper", "kept_bytes", "kept_json", "kept_others", "kept_shape")

    keeper: Keeper | None
    kept_bytes: int
    """What the keeper pays for the object and all of its JSON."""
    kept_shape: str | None
    """A name for the selection of fields that `kept_json` holds."""
    kept_json: bytes
    kept_others: dict[str, bytes]
    """The JSON for other shapes."""

    def keep_nothing(self) -> None:
        """For a new object. It only saves time, as looking at a slot that was never set is slow."""
        _set(self, "keeper", None)
        _set(self, "kept_shape", None)

    def start_keeping(self, keeper: Keeper, size: int) -> None:
        _set(self, "keeper", keeper)
        _set(self, "kept_bytes", size)
        _set(self, "kept_shape", None)

    def stop_keeping(self) -> int:
        """Returns what the keeper was paying."""
        _set(self, "keeper", None)
        return self.kept_bytes

    def json_for(self, shape: str) -> bytes | None:
        in_slot = getattr(self, "kept_shape", None)
        if in_slot is None:
            return None
        return self.kept_json if in_slot is shape else getattr(self, "kept_others", {}).get(shape)

    def keep_json(self, shape: str, json: bytes, *, in_list: bool = True) -> None:
        keeper = getattr(self, "keeper", None)
        if keeper is None or len(json) > MAX_JSON_BYTES or shape is self.kept_shape:
            return
        growth = len(json) + BYTES_PER_JSON
        if self.kept_shape is not None:
            if not hasattr(self, "kept_others"):
                _set(self, "kept_others", {})
                growth += BYTES_PER_DICTIONARY
            if shape in self.kept_others:
                return
            if len(self.kept_others) + 1 >= MAX_SHAPES:
                # The slot makes way, so a client with endless shapes cannot push out the others.
                growth -= len(self.kept_json) + BYTES_PER_JSON
            elif in_list:
                self.kept_others[self.kept_shape] = self.kept_json
            else:
                self.kept_others[shape] = json
                shape, json = self.kept_shape, self.kept_json
        _set(self, "kept_shape", shape)
        _set(self, "kept_json", json)
        _set(self, "kept_bytes", self.kept_bytes + growth)
        keeper.charge(growth)
