"""Reads 1,000 invoices, has each checked and read again, and waits for approval. It needs no key.

    python examples/pipelines/invoices.py            # stops at its question
    python examples/pipelines/invoices.py approve
    fanfold export invoices --format csv > invoices.csv

Kill it at any point, and the same command goes on from there. It makes its own scans, in the
folder `scans`. With FANFOLD_MODEL set, as in FANFOLD_MODEL=openai/gpt-6-luna, a real model reads
them, for five dollars at most.
"""

import json
import os
import sys
from io import BytesIO
from pathlib import Path

from pydantic import BaseModel
from pypdf import PdfReader, PdfWriter
from pypdf.annotations import FreeText

from fanfold import File, PipelineWaiting, agent, ask, configure, pipeline, resume, run, step
from fanfold.testing import ScriptedModel


def stand_in(prompt):
    """Answers in a model's place. It misreads every tenth total until it is told so."""
    given = prompt.messages[0].text
    if not prompt.files:
        invoice = json.loads(given)
        adds_up = invoice["net"] + invoice["tax"] == invoice["total"]
        return {"ok": adds_up, "notes": "" if adds_up else "The total is not net plus tax."}
    [line] = PdfReader(BytesIO(prompt.files[0].data)).pages[0].annotations
    number, net, tax, total = map(int, line.get_object()["/Contents"].split()[1::2])
    slip = number % 10 == 0 and not json.loads(given)["notes"]
    return {"number": number, "net": net, "tax": tax, "total": total + 100 * slip}


scripted = {"model": ScriptedModel(stand_in), "price": {"input": 0.15, "output": 0.6}}
configure(models={"stand-in": scripted})
MODEL = os.environ.get("FANFOLD_MODEL") or "stand-in"


class Invoice(BaseModel):
    number: int
    net: float
    tax: float
    total: float


class Review(BaseModel):
    ok: bool
    notes: str = ""


@agent(MODEL)
def read_invoice(scan: File, notes: str) -> Invoice:
    """Read the invoice. Any notes say what was wrong with an earlier reading."""


@agent(MODEL)
def check(net: float, tax: float, total: float) -> Review:
    """Do these figures of an invoice fit together?"""


@step
def load(folder: str) -> list[File]:
    return [File.read(path) for path in sorted(Path(folder).glob("*.pdf"))]


@step
def revise(scan: File) -> Invoice:
    notes = ""
    for _ in range(3):
        invoice = read_invoice(scan=scan, notes=notes)
        if (review := check(net=invoice.net, tax=invoice.tax, total=invoice.total)).ok:
            return invoice
        notes = review.notes
    raise ValueError(f"no reading of it adds up: {notes}")


@step
def summarize(invoices: list[Invoice]) -> str:
    return f"Pay {len(invoices):,} invoices, {sum(each.total for each in invoices):,.2f} in all"


@step(side_effects=True)
def pay(approve: Review, summarize: str) -> str:
    if not approve.ok:
        return "Nothing was paid."
    with Path("payments.txt").open("a") as payments:
        print(summarize, file=payments)
    return "Paid."


job = pipeline(
    load >> revise.map(max_concurrency=20) >> summarize >> ask("approve", returns=Review) >> pay,
    budget_usd=5,
)


def make_scans(folder: Path) -> None:
    folder.mkdir(exist_ok=True)
    for number in range(1, 1001):
        if not (path := folder / f"{number:04}.pdf").exists():
            line = f"Invoice {number} Net {5 * number} Tax {number} Total {6 * number}"
            scan = PdfWriter()
            scan.add_blank_page(400, 100)
            scan.add_annotation(0, FreeText(text=line, rect=(20, 30, 380, 70)))
            scan.write(unfinished := path.with_suffix(".part"))
            unfinished.rename(path)


if __name__ == "__main__":
    make_scans(Path("scans"))
    try:
        result = run(job, run_id="invoices", folder="scans")
    except PipelineWaiting as waiting:
        [question] = waiting.questions
        if sys.argv[1:] != ["approve"]:
            print(f"{question.input}? To agree, run this again with `approve`.")
            sys.exit()
        result = resume(job, "invoices", answers={question.id: Review(ok=True)})
    calls, cost = result.usage["model_calls"], result.usage["cost_usd"]
    print(f"{result.output} {calls:,} model calls cost ${cost:.2f}.")
