"""Words such as "another" and "a different", which keep an earlier value from a request."""

import re

from fanfold.abl.program import Field
from fanfold.conversation.gather.fields import label
from fanfold.conversation.gather.profile import profile_of
from fanfold.conversation.language import Language
from fanfold.conversation.reading.drafts import Draft


def wants_another(draft: Draft, field: Field, language: Language) -> bool:
    """Whether the words may want another value for the field. "Another day" leaves the order."""
    for words in _after_others(draft, language):
        noun = language.content(words[:1])
        named = [each for each in draft.profile.fields if noun & language.stems(label(each))]
        if field in named or not (named or draft.follow_up):
            return True
    return False


def is_only_a_remark(draft: Draft, field: Field, language: Language) -> bool:
    """Whether those words speak of no thing that the request is about."""
    about = draft.profile.topic | profile_of(field, language).words
    return all(
        words and words[0] != "one" and not language.content(words) & about
        for words in _after_others(draft, language)
    )


def _after_others(draft: Draft, language: Language) -> list[list[str]]:
    after = re.finditer(rf"{language.cues('values.others').pattern}((?: \w+){{0,2}})", draft.words)
    return [match[match.re.groups].split() for match in after]
