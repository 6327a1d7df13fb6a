"""Which fields of a compiled program the runtime reads, by the types that mypy infers."""

import ast
import dataclasses
from pathlib import Path

from mypy import build
from mypy.find_sources import create_source_list
from mypy.nodes import MemberExpr
from mypy.options import Options
from mypy.server.subexpr import get_subexpressions
from mypy.types import Instance, flatten_nested_unions, get_proper_type

import fanfold
from fanfold.abl import program

SOURCE = Path(fanfold.__file__).parent
COMPILER = tuple(f"fanfold.abl.{part}" for part in ("sections", "reading", "checks", "compiler"))
RECORDS = {
    name: kind
    for name in program.__all__
    if dataclasses.is_dataclass(kind := getattr(program, name))
    if kind.__module__.startswith(program.__name__)
}

# These are read by their names, with `getattr`.
BY_NAME = {
    "Hooks": "before_agent after_agent after_turn",
    "HumanRouting": "connection queue skills post_agent metadata",
    "HttpBinding": "endpoint body_type body_mode body_template auth rate_limit",
}


def fields_read():
    """Pairs of a record's name and a field's."""
    options = Options()
    options.export_types = options.preserve_asts = options.no_site_packages = True
    options.incremental, options.python_executable = False, None
    options.ignore_missing_imports = True
    result = build.build(create_source_list([str(SOURCE)], options), options)
    found = {(kind, name) for kind, names in BY_NAME.items() for name in names.split()}
    for name, module in result.files.items():
        if name.startswith("fanfold.") and not name.startswith(COMPILER) and module.defs:
            found.update(_attributes(module, result.types), _patterns(Path(module.path)))
    return found


def _attributes(module, types):
    for node in get_subexpressions(module):
        if isinstance(node, MemberExpr) and node.expr in types:
            for owner in map(get_proper_type, flatten_nested_unions([types[node.expr]])):
                if isinstance(owner, Instance) and owner.type.fullname.startswith(program.__name__):
                    yield owner.type.name, node.name


def _patterns(file):
    for node in ast.walk(ast.parse(file.read_text(encoding="utf-8"))):
        if isinstance(node, ast.MatchClass):
            yield from ((ast.unparse(node.cls), name) for name in node.kwd_attrs)
