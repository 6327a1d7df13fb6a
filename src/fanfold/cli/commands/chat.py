import sys
from typing import Annotated

import typer

from fanfold.cli import output
from fanfold.cli.options import AsJson, ModelName, ProjectPath, StoreUrl, pairs


def chat(
    path: ProjectPath,
    messages: Annotated[
        list[str] | None,
        typer.Option("--message", "-m", metavar="TEXT", help="A message. Repeat it for more."),
    ] = None,
    conversation: Annotated[
        str | None, typer.Option(metavar="ID", help="Go on with this conversation, or begin it.")
    ] = None,
    user: Annotated[str | None, typer.Option(metavar="ID", help="The customer's id.")] = None,
    channel: Annotated[str | None, typer.Option(metavar="NAME", help="Such as web.")] = None,
    variables: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="NAME=VALUE", help="Preset a variable of the entry agent."),
    ] = None,
    model: ModelName = None,
    store: StoreUrl = None,
    as_json: AsJson = False,
) -> None:
    """Talk to a project's agents.

    There is one turn for each -m, or else for each line of input. At a terminal it is
    interactive, and shows the specialists as they work.

    \b
    Example:
      fanfold chat desk -m "Where is order 1001, and when are you open?"
    """
    from fanfold.cli.chat_loop import ChatLoop
    from fanfold.cli.presets import presets
    from fanfold.cli.session import project_session

    texts = pairs("--set", variables)
    with (
        output.json_lines(as_json) as emit,
        project_session(path, model=model, store=store) as (session, project),
    ):
        services = project.services
        values = presets(texts, services.program, services.entry)
        handle = project.conversation(conversation, user_id=user, channel=channel, variables=values)
        session.wait(project.turns.prepare())  # a download's bar must not fight a live view
        chat_loop = ChatLoop(session, emit)
        if messages or as_json or not (sys.stdin.isatty() and sys.stdout.isatty()):
            chat_loop.send_each(handle, messages or output.input_lines())
        else:
            stored = session.wait(services.store.conversation(handle.id))
            chat_loop.converse(handle, path, is_new=stored is None or stored.state is None)
    if chat_loop.failed:
        raise typer.Exit(1)
