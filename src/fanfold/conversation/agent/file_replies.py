"""Reading a message that brings the file which a question waits for."""

from collections.abc import Sequence

from fanfold.conversation.context import AgentContext
from fanfold.conversation.moves import Answer, Cancel, Move, Unknown
from fanfold.conversation.reading.questions import OpenQuestion


def with_file(
    ctx: AgentContext, questions: Sequence[OpenQuestion], moves: Sequence[Move]
) -> list[Move]:
    """The file is the answer. Words beside it may still call it off, or ask for something else."""
    asker = next((q.asker for q in questions if ctx.upload and ctx.upload.question in q.ids), None)
    if asker is None or any(isinstance(m, Cancel) and m.asker in (None, asker) for m in moves):
        return list(moves)
    others = [
        move
        for move in moves
        if not isinstance(move, Unknown)
        if not (isinstance(move, Answer) and (move.asker == asker or move.attempt))
    ]
    return [Answer(asker, ctx.message or ""), *others]
