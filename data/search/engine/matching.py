"""Which of a segment's shops a search finds."""

from typing import NamedTuple

import numpy as np

from shopql.data.search.criteria import Between, Circle, OneOf, Order, Question
from shopql.data.search.engine import places
from shopql.data.search.engine.columns import Array
from shopql.data.search.engine.index import Index
from shopql.data.search.engine.name_search import NameSearch
from shopql.data.search.engine.segment import Segment
from shopql.data.search.engine.text_search import NOT_FOUND, match_text


class Matches(NamedTuple):
    """Each array has an item for every row of the segment."""

    flags: Array
    """Whether the shop is found."""
    flags_by_facet: dict[str, Array]
    """The same without the filters on that column, for each facet that has any."""
    ranks: Array | None
    """In the order RELEVANCE, how well a shop that is found fits. The lowest is the best."""
    metres: Array | None
    """With `near`, the distance of a shop that is found."""


class Matcher:
    def __init__(self, index: Index, question: Question) -> None:
        self._question = question
        self._criteria = criteria = question.criteria
        self._timetable = index.timetable
        self.text = None if criteria.text is None else match_text(index, criteria.text, question)
        # A text with no letters is taken as a `name` is. So a blank one finds every shop.
        names = [criteria.name] if self.text else [criteria.name, criteria.text]
        self._names = [NameSearch(each) for each in names if each is not None]
        self._filters = [each for each in criteria.filters if each.column not in question.facets]
        self._on_facets = [each for each in criteria.filters if each.column in question.facets]
        self._boxes = [criteria.box] if criteria.box else []
        if criteria.near:
            self._boxes.append(places.box_around(criteria.near))

    def match(self, segment: Segment) -> Matches | None:
        """None if no shop is found, not even for a facet."""
        passes, ranks = self._quick_tests(segment), None
        is_ranked = self._criteria.order is Order.RELEVANCE
        for name in self._names if passes.any() else ():
            ranks = name.narrow(segment, passes, ranked=is_ranked and self._criteria.text is None)
        if not passes.any():
            return None
        if self.text and is_ranked:
            ranks = self.text.ranks[segment]
        circle = self._criteria.near
        metres = _narrow_to_circle(segment, passes, circle) if circle else None

        by_facet = {each.column: passes.copy() for each in self._on_facets}
        for each in self._on_facets:
            verdict = _passes(segment, each)
            passes &= verdict
            for column in by_facet.keys() - {each.column}:
                by_facet[column] &= verdict
        return Matches(passes, by_facet, ranks, metres)

    def _quick_tests(self, segment: Segment) -> Array:
        """For each row, whether it passes the tests that are quick to make for all."""
        passes = segment.visible(to_staff=self._question.is_staff)
        for each in self._filters:
            passes &= _passes(segment, each)
        for box in self._boxes:
            passes &= places.in_box(box, segment.numbers["x"], segment.numbers["y"])
        if self.text:
            passes &= self.text.ranks[segment] != NOT_FOUND
        if at := self._criteria.open_at:
            passes &= self._timetable.are_open(segment.numbers["open_hours"], at)
        return passes


def _passes(segment: Segment, given: Between | OneOf) -> Array:
    if isinstance(given, OneOf):
        return segment.labels[given.column].among(given.values)
    # As plain floats, the bounds would be rounded to the precision of the column.
    low, high = np.float64(given.low), np.float64(given.high)
    if given.column in segment.labels:
        return segment.labels[given.column].between(low, high)
    numbers = segment.numbers[given.column]
    return (numbers >= low) & (numbers <= high)


def _narrow_to_circle(segment: Segment, passes: Array, circle: Circle) -> Array:
    """Clears the flags in `passes` of the rows outside, and gives the others' distances."""
    rows, metres = passes.nonzero()[0], np.zeros(len(passes))
    xs, ys = segment.numbers["x"].take(rows), segment.numbers["y"].take(rows)
    metres[rows] = places.metres_from(circle, xs, ys, segment.cosines.take(rows))
    passes &= metres <= circle.radius
    return metres
