"""The cost of each item of a map."""

import json
from dataclasses import dataclass, field

from fanfold.engine.store import Store
from fanfold.engine.usage import Usage

_PAGE = 2000


@dataclass(slots=True)
class Costs:
    """Costs in dollars by index, for the items that have a record.

    None if a call's is not known.
    """

    by_index: dict[int, float | None] = field(default_factory=dict)

    def add(self, index: int, usage: str | None) -> None:
        so_far = self.by_index.get(index, 0.0)
        cost = 0.0 if usage is None else Usage.from_dict(json.loads(usage)).cost_usd
        self.by_index[index] = None if so_far is None or cost is None else round(so_far + cost, 12)

    def of(self, index: int) -> float | None:
        return self.by_index.get(index, 0.0)

    def began(self, indexes: range) -> bool:
        return any(index in self.by_index for index in indexes)


async def read_costs(store: Store, run_id: str, map_path: str, first: int = 0) -> Costs:
    """Read the costs of the map at `map_path`, whose item 0 has the index `first`."""
    costs, prefix, after = Costs(), f"{map_path}/", ""
    while page := await store.usage_by_path(run_id, after=after, limit=_PAGE):
        for path, usage in page:
            number = path.removeprefix(prefix).partition("/")[0]
            if path.startswith(prefix) and number.isdecimal():
                costs.add(first + int(number), usage)
        after = page[-1][0]
    return costs
