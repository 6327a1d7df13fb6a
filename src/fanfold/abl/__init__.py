"""The Agent Blueprint Language: from text to a checked, frozen program."""

from fanfold.abl.compilation import Compilation, compile_files, compile_sources
from fanfold.abl.diagnostics import Diagnostic, diagnostic
from fanfold.abl.expressions.templates import compile_template
from fanfold.abl.rendering import render

__all__ = [
    "Compilation",
    "Diagnostic",
    "compile_files",
    "compile_sources",
    "compile_template",
    "diagnostic",
    "render",
]
