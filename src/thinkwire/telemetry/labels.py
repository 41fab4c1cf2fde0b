"""Keep the number of series bounded, although clients choose the names of models."""

from collections import defaultdict

from thinkwire.core.record import Record

MODELS_PER_UPSTREAM = 100


class ModelLabels:
    """A name becomes a label once its upstream has served it, so that mistyped names take no room."""

    def __init__(self) -> None:
        self._served: defaultdict[str, set[str]] = defaultdict(set)

    def of(self, record: Record) -> str:
        upstream = record.model.partition("/")[0]
        served = self._served[upstream]
        if record.model in served or not record.model:
            return record.model
        if len(served) < MODELS_PER_UPSTREAM and (record.outcome == "ok" or record.first_token is not None):
            served.add(record.model)
            return record.model
        return f"{upstream}/(other)"
