"""Results as JUnit XML, which CI systems read."""

import re
from collections.abc import Sequence
from pathlib import Path
from xml.etree.ElementTree import Element, ElementTree, SubElement

from fanfold.testing.scenarios.play import ScenarioResult

_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def write_junit(results: Sequence[ScenarioResult], path: Path) -> None:
    totals = {
        "tests": str(len(results)),
        "failures": str(sum(bool(result.failures) for result in results)),
        "errors": "0",
        "time": f"{sum(result.seconds for result in results):.3f}",
    }
    suites = Element("testsuites", totals)
    suite = SubElement(suites, "testsuite", totals, name="fanfold")
    for result in results:
        names = {"name": _text(result.name), "classname": _text(result.file)}
        case = SubElement(suite, "testcase", names, time=f"{result.seconds:.3f}")
        if result.failures:
            text = _text("\n".join(result.failures))
            SubElement(case, "failure", message=text.partition("\n")[0]).text = text
    path.parent.mkdir(parents=True, exist_ok=True)
    ElementTree(suites).write(path, encoding="utf-8", xml_declaration=True)


def _text(text: str) -> str:
    return _NOT_IN_XML.sub("\ufffd", text)
