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


async def test_a_reason_for_ending_something_does_not_undo_the_yes(shop):
    await shop.say("Please cancel job 4417")
    await shop.say("yes, I don't need it any more")
    assert shop.done == [("cancel", "4417")]
