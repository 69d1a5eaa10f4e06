"""Invented places, areas, tags and hours that vary as those of a real catalogue do."""

import json
from itertools import accumulate

# Each is in a zone of its own.
CITIES = [(12.4, 55.7), (2.35, 48.85), (-0.1, 51.5), (13.4, 52.5), (-3.7, 40.4), (-74.2, 40.8)]
CITIES += [(-87.9, 41.9), (-118.1, 34.1), (120.15, 30.3), (139.5, 35.8), (150.9, -33.8)]
AREAS_PER_CITY = 300
TAGS = [f"tag{n}" for n in range(30)]
DAYS = [["Mo-Su"], ["Mo-Fr", "Sa-Su"], ["Mo-Th", "Fr-Sa", "Su"], ["Tu-Fr", "Sa"]]


def invented_details(rng, count):
    """Of the hours, a few are common and most are rare: about one shop in ten has new ones."""
    hours = [invented_hours(rng) for _ in range(count // 5)]
    by_hours, by_area, by_tag = map(falling, (len(hours), AREAS_PER_CITY, len(TAGS)))
    while True:
        city = rng.randrange(len(CITIES))
        [area] = rng.choices(range(AREAS_PER_CITY), cum_weights=by_area)
        tags = set(rng.choices(TAGS, cum_weights=by_tag, k=rng.randint(0, 4)))
        x, y = (round(rng.gauss(each, 0.3), 6) for each in CITIES[city])
        yield {
            "x": x,
            "y": y,
            "area": f"District {city * AREAS_PER_CITY + area}",
            "tags": json.dumps(sorted(tags)),
            "open_hours": rng.choices(hours, cum_weights=by_hours)[0],
        }


def invented_hours(rng):
    """One in 25 names public holidays and one in 16 names dates, as in OpenStreetMap's."""

    def time(first, last):
        return f"{rng.randint(first, last) % 24:02}:{rng.choice([0, 0, 0, 30, 30, 15, 45]):02}"

    rules = [f"{days} {time(6, 13)}-{time(15, 27)}" for days in rng.choice(DAYS)]
    [more] = rng.choices([[], ["PH off"], ["Dec 24-26 off"]], [0.9, 0.04, 0.06])
    return "; ".join(rules + more)


def falling(count):
    """Cumulative weights by Zipf's law."""
    return list(accumulate(1 / rank for rank in range(1, count + 1)))
