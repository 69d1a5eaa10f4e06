"""Answering a question: each segment is filtered, counted, and offers its best shops."""

from functools import reduce

import numpy as np

from shopql.data.search.criteria import Between, Found, OneOf, Order, Question
from shopql.data.search.engine import places
from shopql.data.search.engine.clusters import Clusters
from shopql.data.search.engine.columns import Array
from shopql.data.search.engine.facets import Tally
from shopql.data.search.engine.index import Index
from shopql.data.search.engine.labels import keys_of
from shopql.data.search.engine.name_search import NameSearch
from shopql.data.search.engine.pages import ROUGH_PER_RANK, NamePage, Page
from shopql.data.search.engine.segment import Segment
from shopql.data.search.engine.selection import Selection
from shopql.data.search.engine.text_search import NOT_FOUND, TextMatches, match_text


def answer(index: Index, question: Question) -> Found:
    text = question.criteria.text
    matches = None if text is None else match_text(index, text, question)
    matcher = _Matcher(index, question, matches)
    page = NamePage(question) if question.criteria.order is Order.NAME else Page(question)
    total, by_type = 0, Tally("type_id")
    facets = {column: Tally(column) for column in question.facets}
    maps = {zoom: Clusters(zoom) for zoom in question.zooms}
    is_counting = question.wants_total or question.wants_type_counts or facets or maps

    for segment in index.segments:
        if not is_counting and not page.may_gain_from(segment):
            continue
        passes = matcher.passes(segment)
        if not passes.any():
            continue
        verdicts = {each: each.passes(segment) for each in matcher.filters_on_facets}
        found, measures = matcher.narrow(segment, passes, *verdicts.values())
        for column, tally in facets.items():
            # A facet leaves out the filters on its own column.
            others = [verdict for each, verdict in verdicts.items() if each.column != column]
            is_filtered = len(others) < len(verdicts)
            counted = matcher.narrow(segment, passes, *others)[0] if is_filtered else found
            tally.add(segment, counted)
        if not found.count:
            continue

        total += found.count
        if question.wants_type_counts:
            by_type.add(segment, found)
        for clusters in maps.values():
            clusters.add(segment, found)
        if page.may_gain_from(segment):
            page.consider(segment, found, measures)

    return Found(
        page.hits(),
        total if question.wants_total else None,
        by_type.most_common(),
        matches.reading if matches else None,
        matches.searched_for if matches else None,
        {column: tally.most_common(question.facets[column]) for column, tally in facets.items()},
        {zoom: clusters.result() for zoom, clusters in maps.items()},
    )


class _Filter:
    def __init__(self, given: Between | OneOf) -> None:
        self.column = given.column
        self._given = given
        self._keys = keys_of(given.values if isinstance(given, OneOf) else [])

    def passes(self, segment: Segment) -> Array:
        if isinstance(self._given, OneOf):
            return segment.labels[self.column].among(self._keys)
        # As plain floats, the bounds would be rounded to the precision of the column.
        low, high = np.float64(self._given.low), np.float64(self._given.high)
        if self.column in segment.labels:
            return segment.labels[self.column].between(low, high)
        numbers = segment.numbers[self.column]
        return (numbers >= low) & (numbers <= high)


class _Matcher:
    def __init__(self, index: Index, question: Question, text: TextMatches | None) -> None:
        self._criteria = criteria = question.criteria
        self._is_staff = question.is_staff
        self._timetable = index.timetable
        self._text = text
        self._name = None if criteria.name is None else NameSearch(criteria.name)
        filters = list(map(_Filter, criteria.filters))
        self._filters = [each for each in filters if each.column not in question.facets]
        self.filters_on_facets = [each for each in filters if each.column in question.facets]
        """These are left to the caller."""
        self._boxes = [criteria.box] if criteria.box else []
        if criteria.near:
            self._boxes.append(places.box_around(criteria.near))

    def passes(self, segment: Segment) -> Array:
        """For each row, whether it passes the filters that are quick to test for all."""
        xs, ys = segment.numbers["x"], segment.numbers["y"]
        passes = segment.visible(to_staff=self._is_staff)
        for each in self._filters:
            passes &= each.passes(segment)
        for box in self._boxes:
            passes &= places.in_box(box, xs, ys)
        if self._text:
            passes &= self._text.ranks[segment] != NOT_FOUND
        if at := self._criteria.open_at:
            passes &= self._timetable.are_open(segment.numbers["open_hours"], at)
        return passes

    def narrow(self, segment: Segment, *verdicts: Array) -> tuple[Selection, Array | None]:
        """The rows that pass these, `name` and `near`, each with a measure found on the way.

        That is its rough distance if the order is DISTANCE, and its rank if it is RELEVANCE.
        With both `text` and `near`, RELEVANCE has the two in one number.
        """
        passes = reduce(np.bitwise_and, verdicts)
        if not (self._name or self._text or self._criteria.near):
            return Selection(passes), None
        xs, ys = segment.numbers["x"], segment.numbers["y"]
        order, circle = self._criteria.order, self._criteria.near
        if self._name and passes.any():
            rows, measures = self._name.find(segment, passes, ranked=order is Order.RELEVANCE)
        else:
            rows = measures = np.flatnonzero(passes)
        if self._text:
            measures = self._text.ranks[segment].take(rows)
        if len(rows) and circle:
            rough = places.rough_distances(circle, xs.take(rows), ys.take(rows))
            edge = places.as_rough(circle.radius)
            inside = rough <= edge + places.ROUGHNESS
            unsure = np.flatnonzero(inside & (rough >= edge - places.ROUGHNESS))
            if len(unsure):
                metres = places.metres_from(circle, xs[rows[unsure]], ys[rows[unsure]])
                inside[unsure] = metres <= circle.radius
            if order is Order.DISTANCE:
                measures = rough
            elif self._criteria.goes_by_distance:
                measures = measures * ROUGH_PER_RANK + rough
            rows, measures = rows[inside], measures[inside]
        return Selection(passes, rows), measures
