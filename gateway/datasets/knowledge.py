"""What a gateway has discovered and learned, which a draft config would start from."""

from collections.abc import Mapping

from yarl import URL

from gateway.config.sections.rewrite import Rewrite
from gateway.datasets.model import Knowledge
from gateway.transform.pipeline import Pipeline


def knowledge_in(pipelines: Mapping[str, Pipeline]) -> Knowledge:
    knowledge = Knowledge({}, {})
    for each in pipelines.values():
        if each.rewriter and (key := index_key(each.rewriter.settings)):
            knowledge.discovered[key] = each.rewriter.known
        if each.claims:
            knowledge.learned = each.claims.histories
    return knowledge


def index_key(rewrite: Rewrite) -> str | None:
    """Name the Gravitino that a rewrite asks, without the parts of a URL that may be secret."""
    if rewrite.discover is None or not rewrite.use_gravitino_identifier:
        return None
    url = URL(rewrite.discover.url)
    return f"{rewrite.metalake} at {url.origin()}{url.path.rstrip('/')}"
