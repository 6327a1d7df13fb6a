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


@pytest.mark.parametrize(("name", "least"), [("crosswoz", 0.85), ("curekart", 0.72)])
def test_labelled_traffic_raises_the_score_on_natural_messages(shared, name, least):
    folder = shared / "data" / "natural" / name
    described = json.loads((folder / "intents.json").read_text(encoding="utf-8"))
    first, pool, traffic = (read_cases(folder / f"{f}.jsonl") for f in ("train", "pool", "dev"))

    def exact(lines):
        intents = [
            Intent(key, about, tuple(line.text for line in lines if key in line.intents))
            for key, about in described.items()
        ]
        detector = LocalDetector(intents, unrelated=[e.text for e in lines if not e.intents])
        return score([(case, detector.detect(case.text)) for case in traffic[1::2]])

    before, after = exact(first), exact([*first, *pool, *traffic[::2]])
    assert after.exact_set_accuracy >= max(least, before.exact_set_accuracy + 0.05)
    assert after.settled_accuracy >= 0.9
