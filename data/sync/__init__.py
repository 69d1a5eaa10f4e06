"""How a change to a shop reaches Redis, and then each worker's memory.

1. A trigger adds the shop's id to the change log, in the writer's own transaction (`sql/log`).
2. Each worker's `follower` polls that log ten times a second. It passes the changes on to what
   the worker keeps for itself: its `shop_types`, its `id_set` and its search index.
3. After each poll the `relay` makes a pass. It invalidates the changed shops' keys in Redis, and
   then moves the `bookmark`, which says how far into the log this Redis is up to date. If the log
   cannot tell what changed, the pass invalidates every shop, which is called a sweep.
4. Redis tells every worker which keys have changed, and each drops its copies of those shops
   (`tracking`). The next read finds nothing cached, and goes to SQL.

A mutation waits for a pass before it answers, so its change is visible at once. For all other
changes there is the rule of trust: a worker uses Redis and its copies only while a poll that
began within the last second has been fully relayed. Otherwise it reads SQL.

Some stale entries have no change in the log. One worker, the `leader`, looks for those with a slow
`audit` and a watch for other services' `late_writes`. The `repairer` removes what they find.

Besides that, `ownership` keeps a process with the wrong database from changing keys, `envelopes`
refreshes the keys that must not be deleted, `flood_guard` answers a flood of absent ids from the
id set, and `synced_cache` lets a command such as import make a pass of its own.
"""
