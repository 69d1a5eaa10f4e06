"""What the user has said about an import. Each option is a flag of `shopql import`."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Options:
    # What the file holds
    types: bool = False
    sheet: str | None = None
    mapping: list[str] = field(default_factory=list)
    keep: list[str] = field(default_factory=list)
    keep_list: list[str] = field(default_factory=list)
    keep_private: list[str] = field(default_factory=list)

    # How it is written
    encoding: str = "utf-8"
    quotes: str | None = None
    no_footer: bool = False
    timezone: str | None = None
    date_order: str | None = None
    decimal: str | None = None
    score_out_of: int | None = None

    # What to do with its rows
    key: list[str] = field(default_factory=list)
    only: str | None = None
    skip_bad: bool = False
    overwrite: bool = False
    delete_missing: bool = False
    publish_hidden: bool = False
    dry_run: bool = False
    allow_rollbacks: bool = False

    @property
    def kept(self) -> list[str]:
        return list(dict.fromkeys([*self.keep, *self.keep_list, *self.keep_private]))
