"""Comparisons of everything but plain prefill and decode."""

from bench.features import apis, conversion, libraries, prefixes, serving, speculation, text

TOPICS = (serving, apis, libraries, prefixes, speculation, text, conversion)
CONTESTS = [contest for topic in TOPICS for contest in topic.CONTESTS]
