import pytest

from fanfold.conversation.language import language_of
from fanfold.conversation.language.text import yes_or_no


@pytest.mark.parametrize(
    ("answer", "texts"),
    [
        (True, ["y", "Yes please", "SURE!", "ok, go ahead", "yes, thanks", "why not"]),
        (False, ["No thanks", "not now", "of course not", "no, I'm good", "don’t do it"]),
        (None, ["", "thanks", "yes no", "not sure", "yes, but refund me", "nobody", "yesterday"]),
    ],
)
def test_only_a_whole_short_answer_is_yes_or_no(answer, texts):
    assert {text: yes_or_no(text, language_of("en")) for text in texts} == dict.fromkeys(
        texts, answer
    )
