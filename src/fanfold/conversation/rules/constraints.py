"""CONSTRAINTS: conditions that must hold for an agent to go on."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

from fanfold.abl.expressions.compiled import Condition
from fanfold.abl.expressions.env import Env
from fanfold.abl.expressions.judging import judge
from fanfold.abl.expressions.values import Json, clear_path
from fanfold.abl.program import Constraint, Escalate, Goto, Target, Tool
from fanfold.conversation import events
from fanfold.conversation.context import AgentContext
from fanfold.conversation.rules.namesakes import counts_too, is_known
from fanfold.conversation.rules.sensitive import masked
from fanfold.conversation.rules.shown_values import render_for_customer
from fanfold.conversation.rules.verdicts import Breach

MAX_RETURNS = 3


def check_constraints(ctx: AgentContext, **names: Json) -> Breach | None:
    """The rules that have no BEFORE, with `names` laid over the variables."""
    rules = [rule for rule in ctx.agent.constraints if not _is_scoped(rule)]
    return _check(ctx, rules, ctx.env(**names)) if rules else None


def check_before_call(
    ctx: AgentContext, tool: Tool, arguments: Mapping[str, Json], *, again: bool = False
) -> Breach | None:
    """The tool's rules, in which a parameter's name means the argument that will be sent.

    A call that is checked `again`, as it is about to run, meets only the rules that can stop it.
    """
    rules = [rule for rule in ctx.agent.constraints if rule.before_tool == tool.name]
    rules = [rule for rule in rules if not (again and _lets_pass(rule))]
    if not rules:
        return None
    sent = {each.name: None for each in tool.parameters} | dict(arguments)
    builtins = {"tool_args": arguments} if ctx.agent.execution.guardrail_builtins else {}
    # An argument cannot vouch for a variable of its name, so the rule must hold for both.
    alone = {name: sent[name] for name in sent if not counts_too(ctx, tool, name, sent[name])}
    readings = [sent] if alone == sent else [sent, alone]
    # Nor does it fill one that is still unset, where the rule asks whether that is set.
    unknown = {name: alone[name] for name in alone if not is_known(ctx.agent, tool, name)}
    envs = [ctx.env().bind(names | builtins) for names in readings]
    unfilled = None if unknown == alone else ctx.env().bind(unknown | builtins)
    return _check(ctx, rules, *envs, unfilled=unfilled)


def check_before_results(ctx: AgentContext) -> Breach | None:
    return _check(ctx, (rule for rule in ctx.agent.constraints if rule.before_results), ctx.env())


def _check(
    ctx: AgentContext, rules: Iterable[Constraint], *envs: Env, unfilled: Env | None = None
) -> Breach | None:
    """The first blocking breach, with the text of those before it that let the agent go on."""
    breaches = []
    for rule in rules:
        env = next((each for each in envs if _fails(rule, each)), None)
        if env is None and unfilled is not None and _plainly_fails(rule, unfilled):
            env = unfilled
        if env is None:
            continue
        # Rules are checked many times a turn, and one that stops nothing would speak each time.
        if _lets_pass(rule) and ctx.scope.count(f"constraint {_key(rule)}"):
            continue
        if rule.kind == "warn":
            message = rule.on_fail.respond.text.render(env) if rule.on_fail.respond else None
            ctx.trace(
                events.constraint_warning,
                kind=rule.kind,
                condition=rule.condition.source,
                message=message,
            )
            continue
        breaches.append(_breach(ctx, rule, env))
        if not breaches[-1].proceed:
            break
    if not breaches:
        return None
    return replace(breaches[-1], text="\n\n".join(b.text for b in breaches if b.text))


def _fails(rule: Constraint, env: Env) -> bool:
    """A rule that cannot be judged is broken. One with no BEFORE first waits for its values."""
    scoped = _is_scoped(rule)

    def awaits_values(condition: Condition) -> bool:
        return not scoped and bool(condition.unset(env)) and condition.outcome(env) is None

    if rule.when is not None and (
        awaits_values(rule.when) or judge(rule.when, env, needs_values=scoped) is False
    ):
        return False
    if (not scoped and rule.condition.undecided(env)) or awaits_values(rule.condition):
        return False
    return judge(rule.condition, env, needs_values=scoped) in (None, rule.kind == "restrict")


def _plainly_fails(rule: Constraint, env: Env) -> bool:
    env = replace(env, on_error=lambda *_: None)
    applies = rule.when is None or judge(rule.when, env, needs_values=True) is not False
    return applies and judge(rule.condition, env, needs_values=True) == (rule.kind == "restrict")


def _lets_pass(rule: Constraint) -> bool:
    return rule.kind == "warn" or (rule.on_fail.proceed and not rule.on_fail.collect)


def _breach(ctx: AgentContext, rule: Constraint, env: Env) -> Breach:
    failures = ctx.thread.progress.rules.failures
    count = failures[_key(rule)] = failures.get(_key(rule), 0) + 1
    action, exhausted = rule.on_fail, False
    if action.max_repeats is not None and action.on_exhausted and count > action.max_repeats:
        action, exhausted = action.on_exhausted, True
    target = _bounded(ctx, action.target)
    text = ""
    if action.respond is not None and target is action.target:
        counted = env.bind({"_abl_constraint_fail_count": count})
        text = render_for_customer(ctx, action.respond.text, counted)
    elif not (target or action.collect or action.proceed):
        text = ctx.line("constraint_blocked", _abl_constraint_fail_count=count)
    text = masked(ctx, text)
    for path in (*action.clear, *action.collect):
        clear_path(ctx.thread.variables, path)
    ctx.trace(
        events.constraint_violation,
        kind=rule.kind,
        condition=rule.condition.source,
        count=count,
        exhausted=exhausted,
    )
    reason = f"constraint failed: {rule.kind.upper()} {rule.condition.source}"
    proceed = action.proceed and not (action.block or action.collect or target)
    return Breach(text, reason, action.collect, target, action.retry, proceed, rule.condition.paths)


def _bounded(ctx: AgentContext, target: Target | None) -> Target | None:
    """Going back to one step again and again is a loop that needs a person."""
    if not isinstance(target, Goto):
        return target
    returns = ctx.thread.progress.rules.returns
    returns[target.step] = returns.get(target.step, 0) + 1
    return target if returns[target.step] <= MAX_RETURNS else Escalate()


def _is_scoped(rule: Constraint) -> bool:
    return rule.before_tool is not None or rule.before_results


def _key(rule: Constraint) -> str:
    """A rule's own words, so that its count survives an edit of the rules around it."""
    parts = (rule.kind, rule.condition.source, rule.before_tool, rule.when and rule.when.source)
    return " | ".join(part for part in parts if part)
