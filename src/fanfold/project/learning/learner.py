"""One run of `fanfold learn`: read the lessons, drop the lines that lost theirs, try new ones."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Literal, TypeAlias

from fanfold.conversation.language import language_of
from fanfold.conversation.reading.detection import local_mode
from fanfold.conversation.services import Services
from fanfold.engine.errors import SettingsError
from fanfold.engine.labels import conversation_mark
from fanfold.engine.sensitive import SensitiveValues
from fanfold.engine.store import Store
from fanfold.engine.threads import in_thread
from fanfold.intents.cases import Case
from fanfold.intents.local import require_runtime
from fanfold.intents.pieces import plain
from fanfold.project.folder import Folder
from fanfold.project.labelling import intent_choices
from fanfold.project.learning.examples_file import ExampleLine, ExamplesFile
from fanfold.project.learning.lessons import Lesson, read_lessons
from fanfold.project.learning.masking import masked
from fanfold.project.learning.proposals import Proposal, propose
from fanfold.project.learning.unmatched import UnmatchedRequests, read_unmatched
from fanfold.project.private_data import public_words
from fanfold.project.survey import EXAMPLES_FILE

if TYPE_CHECKING:
    from fanfold.project.learning.selection import Selection
    from fanfold.project.learning.trial import TrialScore

Removal: TypeAlias = Literal["erased", "withdrawn", "sensitive"]


@dataclass(frozen=True)
class Learned:
    """The result of `fanfold learn`.

    `elsewhere` counts the learned lines whose conversations this store never had, and `no_room` the
    wordings past the most lines. There are scores only if a line was tried. `reached` are stored
    misses that the added lines would place too.
    """

    added: list[Proposal]
    left_out: list[Proposal]
    removed: dict[ExampleLine, Removal]
    before: "TrialScore | None"
    after: "TrialScore | None"
    elsewhere: int
    no_room: int
    written: bool
    reached: list[Case]


async def learn(
    folder: Folder, services: Services, *, since: float = 0.0, write: bool = False
) -> Learned:
    """Propose lines from what was stored `since` that time, and maybe `write` the file.

    Raises `SettingsError` if the project has no detector to teach.
    """
    if not any(detector.intents for detector in services.detectors.values()):
        raise SettingsError("no agent has a HANDOFF or DELEGATE, so there is no detector to teach")
    store, entry = services.store, services.program.agents[services.entry]
    file = ExamplesFile(folder.path / EXAMPLES_FILE)
    learned = [line for line in file.lines if line.ref]
    language = language_of((entry.language or "en")[:2].lower())
    whole = {line.conversation for line in learned if line.conversation.isprintable()}
    lessons = await read_lessons(store, entry.name, language, since=since, whole=whole)
    removed, elsewhere = await _review(store, learned, lessons)
    lines = [line for line in file.lines if line not in removed]
    # A name that one customer's line holds does not become a public word by that.
    own = tuple(line.case for line in lines if not line.ref)
    mask = partial(
        masked, store=store, folder=folder, public=public_words(replace(folder, examples=own))
    )
    recent = [lesson for lesson in lessons if lesson.at >= since]
    proposals, no_room = await propose(recent, lines, intent_choices(services), language, mask)
    tried = {Case(e.lesson.text, e.lesson.intents): e for e in proposals if e.reason is None}
    added, left_out = list[Proposal](), [each for each in proposals if each.reason]
    before = after = None
    reached = list[Case]()
    if tried:
        taught = [each.text for each in lessons if each.intents and not each.needs_label]
        unmatched = await read_unmatched(services, taught)
        chosen = await in_thread(partial(_select, services, lines, tried, unmatched))
        reached = chosen.reached
        added, before, after = [tried[case] for case in chosen.added], chosen.before, chosen.after
        left_out += [replace(tried[case], reason=why) for case, why in chosen.left_out.items()]
    if written := write and bool(added or removed):
        file.write(removed, [each.lesson for each in added])
        if removed:
            await in_thread(partial(_forget, services, list(removed)))
    return Learned(added, left_out, removed, before, after, elsewhere, no_room, written, reached)


async def _review(
    store: Store, learned: Sequence[ExampleLine], lessons: Sequence[Lesson]
) -> tuple[dict[ExampleLine, Removal], int]:
    """The lines to remove, and how many this store knows nothing of.

    That a conversation is missing proves nothing, as the store may be another one.
    """
    erased = await store.erased([line.mark for line in learned if line.mark.isalnum()])
    standing = {lesson.ref for lesson in lessons}
    removed, elsewhere = dict[ExampleLine, Removal](), 0
    for line in learned:
        id = line.conversation
        info = await store.conversation(id) if id.isprintable() else None
        if line.mark in erased:
            removed[line] = "erased"
        elif info is None or conversation_mark(info.key, info.opened) != line.mark:
            elsewhere += 1
        elif line.ref not in standing:
            removed[line] = "withdrawn"
        elif (
            SensitiveValues(await store.sensitive_in(id), "").redact(line.case.text)
            != line.case.text
        ):
            removed[line] = "sensitive"
    return removed, elsewhere


def _select(
    services: Services,
    lines: Sequence[ExampleLine],
    tried: dict[Case, Proposal],
    unmatched: UnmatchedRequests,
) -> "Selection":
    require_runtime()
    from fanfold.project.learning.selection import select
    from fanfold.project.learning.trial import Trial

    taught = {name: each for name, each in services.detectors.items() if each.intents}
    agents = [services.program.agents[name] for name in taught]
    in_use = [agent for agent in agents if local_mode(services, agent)]
    agents = in_use or [agent for agent in agents if agent.supervisor or agent.intents] or agents
    encoder = next(iter(taught.values())).encoder
    threshold = services.settings.multi_intent.confidence_threshold
    cases = [replace(line.case, line=0) for line in lines]
    trusted = {
        case for case, line in zip(cases, lines, strict=True) if line.source in ("", "label")
    }
    trusted |= {case for case, each in tried.items() if each.lesson.source == "label"}
    trial = Trial(services.program, agents, encoder, threshold)
    return select(trial, cases, list(tried), trusted, unmatched)


def _forget(services: Services, lines: Sequence[ExampleLine]) -> None:
    require_runtime()
    from fanfold.intents.encoder import load_encoder
    from fanfold.intents.vector_cache import forget

    encoder = next(iter(services.detectors.values())).encoder
    forget(load_encoder(encoder), [plain(line.case.text) for line in lines])
