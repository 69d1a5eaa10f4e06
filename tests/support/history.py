"""A seeded random history of reads and writes, checked for stale reads as it runs.

Each shop has one writer, and its name is the number of the write that set it. So a read is right
if it shows a state between the last write acknowledged before it began and the last one begun.
"""

import random
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field


@dataclass
class ShopHistory:
    states: list = field(default_factory=lambda: [None])
    acknowledged: int = 0


@dataclass
class Outcome:
    reads: int = 0
    writes: int = 0
    stale: int = 0


def run_history(servers, operations, seed, clients=6, shops=12, write_share=0.1):
    histories = {shop_id: ShopHistory() for shop_id in range(1, shops + 1)}

    def write(server, shop_id, rng):
        history = histories[shop_id]
        before = history.states[-1]
        state = None if before and rng.random() < 0.3 else str(len(history.states))
        history.states.append(state)
        if state is None:
            server.delete(shop_id)
        else:
            (server.rename if before else server.create)(shop_id, state)
        history.acknowledged = len(history.states) - 1

    def is_fresh(server, ids):
        oldest = [histories[i].acknowledged for i in ids]
        names = server.names_of(ids)
        return all(n in histories[i].states[o:] for i, n, o in zip(ids, names, oldest, strict=True))

    def client(number):
        rng, outcome = random.Random(f"{seed}/{number}"), Outcome()
        own = list(histories)[number::clients]
        for _ in range(-(-operations // clients)):
            if rng.random() < write_share:
                write(rng.choice(servers), rng.choice(own), rng)
                outcome.writes += 1
            else:
                outcome.stale += not is_fresh(rng.choice(servers), rng.sample(list(histories), 3))
                outcome.reads += 1
        return outcome

    with ThreadPoolExecutor(clients) as pool:
        outcomes = list(pool.map(client, range(clients)))
    return Outcome(*(sum(getattr(o, part) for o in outcomes) for part in vars(Outcome())))
