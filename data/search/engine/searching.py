"""Answering a question: each segment is filtered, counted, and offers its best shops."""

import numpy as np

from shopql.data.search.criteria import Found, Question
from shopql.data.search.engine.clusters import Clusters
from shopql.data.search.engine.facets import Tally
from shopql.data.search.engine.index import Index
from shopql.data.search.engine.matching import Matcher
from shopql.data.search.engine.pages import Page


def answer(index: Index, question: Question) -> Found:
    matcher, page = Matcher(index, question), Page(question)
    total, by_type = 0, Tally()
    facets = {column: Tally() for column in question.facets}
    maps = {zoom: Clusters(zoom) for zoom in question.zooms}
    is_counting = question.wants_total or question.wants_type_counts or facets or maps

    for segment in index.segments:
        may_gain = page.may_gain_from(segment)
        if not (may_gain or is_counting) or not (found := matcher.match(segment)):
            continue
        if may_gain:
            page.consider(segment, found)
        total += int(np.count_nonzero(found.flags))
        if question.wants_type_counts:
            by_type.add(segment.labels["type_id"], found.flags)
        for column, tally in facets.items():
            tally.add(segment.labels[column], found.flags_by_facet.get(column, found.flags))
        for clusters in maps.values():
            clusters.add(segment, found.flags)

    return Found(
        page.hits(),
        total if question.wants_total else None,
        by_type.most_common(),
        matcher.text.reading if matcher.text else None,
        matcher.text.searched_for if matcher.text else None,
        {column: tally.most_common(question.facets[column]) for column, tally in facets.items()},
        {zoom: clusters.result() for zoom, clusters in maps.items()},
    )
