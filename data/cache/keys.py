"""The names of shopql's keys in Redis."""

import re

from shopql.data.ids import parse_id


class Keys:
    def __init__(self, prefix: str) -> None:
        self.prefix = prefix.encode()
        shop_format = self.prefix.replace(b"%", b"%%") + b"%d"
        self.shop = shop_format.__mod__
        # Redis Cluster places a key by the part in braces, so a lease lies beside its shop.
        self.lease = (b"lease:{" + shop_format + b"}").__mod__
        self.bookmark = b"relay:{" + self.prefix + b"}"

        escaped = re.sub(rb"[][*?\\]", rb"\\\g<0>", self.prefix)
        self.shops_pattern = escaped + b"*"
        self.leases_pattern = b"lease:{" + escaped + b"*"

    def ids_of(self, keys: list[bytes]) -> list[int]:
        """The ids of those that are shops' keys. Others under the prefix are not shopql's."""
        ids = (parse_id(key[len(self.prefix) :].decode("latin-1")) for key in keys)
        return [
            i for i, key in zip(ids, keys, strict=True) if i is not None and self.shop(i) == key
        ]
