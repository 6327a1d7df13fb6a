"""The life of an agent's variables: INITIAL, RESET and the idle timeout."""

from fanfold.abl.expressions.values import clear_path, get_path, set_path
from fanfold.conversation.activation import Activation
from fanfold.conversation.progress import Progress
from fanfold.conversation.rules.sensitive import hide_values


def activate(act: Activation) -> bool:
    """Make the variables ready, unless the agent is at work already. True if it was not."""
    progress, variables = act.thread.progress, act.thread.variables
    fresh = not progress.active
    if progress.started and fresh:
        reset_variables(act, "per_activation")
    if not progress.started and act.agent.execution.session_idle_timeout:
        progress.given = list(variables)
    progress.started = progress.active = True
    for name, variable in act.agent.memory.session.items():
        if fresh and variable.initial is not None and get_path(variables, name) is None:
            set_path(variables, name, variable.initial.evaluate(act.env()))
    hide_values(act)
    return fresh


def reset_variables(act: Activation, when: str) -> None:
    for name, variable in act.agent.memory.session.items():
        if variable.reset == when:
            clear_path(act.thread.variables, name)
            if variable.initial is not None:
                set_path(act.thread.variables, name, variable.initial.evaluate(act.env()))


def expire_if_idle(act: Activation) -> None:
    """After `session_idle_timeout`, forget all but what it was given and `RESET: never`."""
    thread, timeout = act.thread, act.agent.execution.session_idle_timeout
    if not timeout:
        return
    now, before = act.scope.now().timestamp(), thread.progress
    if act.message is not None and now - (before.active_at or now) > timeout:
        act.trace("session_expired", idleSeconds=round(now - (before.active_at or now), 1))
        session = act.agent.memory.session
        kept = {*before.given, *(name for name in session if session[name].reset == "never")}
        for name in thread.variables.keys() - kept:
            del thread.variables[name]
        thread.history, act.asked = [], []
        thread.progress = Progress(doubts=before.doubts)
        act.say(act.line("session_expired"))
    thread.progress.active_at = now
