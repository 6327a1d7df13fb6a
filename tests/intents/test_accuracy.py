import json

import pytest

from fanfold.intents.cases import read_cases
from fanfold.intents.local import LocalDetector
from fanfold.intents.request import Intent
from fanfold.intents.scoring import score


@pytest.mark.parametrize("name", ["bankmix", "clincmix", "mixsnips"])
def test_accuracy_holds_on_a_sample_of_each_public_set(shared, name):
    folder = shared / "data" / "intents" / name
    taught = json.loads((folder / "intents.json").read_text(encoding="utf-8"))
    detector = LocalDetector(
        [Intent(key, i["description"], tuple(i["examples"])) for key, i in taught.items()]
    )
    result = score([(c, detector.detect(c.text)) for c in read_cases(folder / "dev.jsonl")[::7]])
    assert result.exact_set_accuracy >= 0.85
    assert result.settled >= 0.45
    assert result.settled_accuracy >= 0.94
