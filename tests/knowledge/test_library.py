"""A folder of articles: how its files are read, searched, followed and checked."""

import os

import pytest

from fanfold import FanfoldError
from fanfold.intents.encoder import Encoder
from fanfold.project.check import check_paths
from fanfold.project.libraries import open_libraries
from fanfold.settings import load_settings

PARKING = "Customers park free for two hours in the car park behind the café."
PAGES = {
    "a.md": f"---\ntitle: Parking\ntags: [secret]\n---\n<!-- secret -->\n{PARKING}\n",
    "b.markdown": f'+++\nk = "secret"\n+++\nParking\n===\n<script>secret()</script>\n\n{PARKING}',
    "c.txt": f"Parking\n-------\n\n{PARKING}\n",
    "sub/parking.TXT": PARKING,
    "d.html": (
        "<!doctype html><title>Parking | Shop</title><style>.secret {}</style><nav><a>secret</nav>"
        "<H1>Parking</H1><div hidden><div>secret</div>secret</div>"
        f"<p>{PARKING.replace('é', '&eacute;')}"
        "<script>'<p>secret'</script><footer>secret</footer>"
    ),
    "e.htm": f"<title>Parking</title>{PARKING}",
}


def library(folder):
    return open_libraries(folder, load_settings(folder))["help"]


def write(folder, name, text):
    path = folder / "help" / name
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(text if isinstance(text, bytes) else text.encode())


def faults(folder):
    return [(each.code, each.message) for each in check_paths([folder]).diagnostics]


@pytest.mark.parametrize("name", PAGES)
@pytest.mark.parametrize("windows", [False, True])
def test_only_what_a_reader_sees_is_a_passage(folder, name, windows):
    text = PAGES[name]
    write(folder, name, "\ufeff" + text.replace("\n", "\r\n") if windows else text)
    articles = library(folder)
    found = articles.search("where can I park my car")
    assert (found["title"], found["text"], found["source"]) == ("Parking", PARKING, name)
    assert all("secret" not in each.passage.whole for each in articles.matches("secret"))


def test_lists_tables_and_links_stay_readable(folder):
    steps = "1. Open [the form](https://shop.example/repair).\n2. Post the *bike*."
    write(folder, "r.md", f"# Bike repairs\n\nDo this:\n\n{steps}\n\n| a | b |\n|-|-|\n| 1 | 2 |")
    assert library(folder).search("how do I get my bike repaired")["text"] == (
        "Do this:\n\n1. Open the form (https://shop.example/repair).\n2. Post the bike."
        "\n\na | b\n1 | 2"
    )


@pytest.mark.parametrize(
    ("name", "entry"),
    [
        ("faq.md", "**{}**\n\n{}\n\n"),
        ("faq.txt", "{}\n{}\n\n"),
        ("faq.html", "<details><summary>{}</summary>{}</details>"),
    ],
)
def test_each_question_of_a_list_heads_its_own_passage(folder, name, entry):
    pairs = {"Can I bring my dog?": "Dogs are welcome on a lead.", "Where can I park?": PARKING}
    write(folder, name, "".join(entry.format(*pair) for pair in pairs.items()))
    found = library(folder).search("are dogs allowed")
    assert (found["title"], found["text"]) == (
        "Faq: Can I bring my dog?",
        pairs[found["title"][5:]],
    )


def test_a_long_article_is_answered_by_its_part(folder):
    write(folder, "long.txt", "Visiting\n\n" + "The hall was built long ago. " * 93 + PARKING)
    assert library(folder).search("is the car park free")["text"].endswith(PARKING)
    assert all(len(each.passage.text) <= 1102 for each in library(folder).matches("hall"))


@pytest.mark.parametrize(
    ("title", "text", "asked", "other"),
    [
        ("礼品卡", "我们出售电子礼品卡，有效期两年。", "你们卖礼品卡吗", "你们招人吗"),
        ("駐車場", "地下に駐車場がございます。", "駐車場はありますか", "プールはありますか"),
        ("ที่จอดรถ", "มีที่จอดรถฟรีหลังร้าน", "มีที่จอดรถไหม", "ร้านเปิดกี่โมง"),
    ],
)
def test_a_script_with_no_spaces_is_searched_by_its_characters(folder, title, text, asked, other):
    write(folder, "x.md", f"# {title}\n\n{text}")
    articles = library(folder)
    assert (articles.search(asked)["text"], articles.search(other)["found"]) == (text, False)


@pytest.mark.parametrize("query", ["", "?", "1001", '" OR * NEAR(', "\0", "why", "x " * 20_000])
def test_a_query_that_asks_nothing_finds_nothing(folder, query):
    assert library(folder).search(query)["found"] is False


@pytest.mark.parametrize(
    ("covered", "other"),
    [
        ("How much does it cost to neuter my cat?", "How much does it cost to neuter my dog?"),
        ("What foods are bad for dogs?", "Do you sell dog food?"),
        ("How do I unsubscribe from the newsletter?", "How do I subscribe to the newsletter?"),
        ("How do I connect Slack?", "How do I disconnect Slack?"),
    ],
)
def test_a_question_that_differs_in_its_key_word_is_not_answered(folder, covered, other):
    write(folder, "n.md", "# Neutering your cat\n\nWe neuter cats from four months. It costs £90.")
    write(folder, "f.md", "# Foods that dogs should not eat\n\nKeep chocolate away from your dog.")
    write(folder, "s.md", "# Slack\n\nConnect Slack under Integrations.")
    articles = library(folder)
    assert (articles.search(covered)["found"], articles.search(other)["found"]) == (True, False)


@pytest.mark.parametrize(
    ("name", "part"), [("a.md", "["), ("a.md", "*a_"), ("a.md", "a\n"), ("a.html", "<!--")]
)
def test_markup_that_would_take_minutes_is_given_up(folder, monkeypatch, name, part):
    monkeypatch.setattr("fanfold.knowledge.files._SECONDS", 0.1)
    write(folder, name, part * (990_000 // len(part)))
    ((_, message),) = faults(folder)
    assert message.endswith(f"{name}' is left out, as its markup takes too long to read")


def test_a_file_of_countless_passages_is_left_out(folder):
    write(folder, "a.txt", "Why?\nSo.\n\n" * 5001)
    ((_, message),) = faults(folder)
    assert message.endswith("a.txt' is left out, as it has over 5,000 passages")


def test_the_index_follows_additions_edits_and_deletions(folder, monkeypatch, caplog):
    monkeypatch.setattr("fanfold.knowledge.library._PATIENCE", 120)
    monkeypatch.setattr("fanfold.knowledge.library._REST", 0)
    articles, question = library(folder), "where can I park my car"
    assert articles.search(question)["found"] is False
    write(folder, "parking.txt", PARKING)
    assert articles.search(question)["text"] == PARKING
    write(folder, "parking.txt", PARKING.replace("two", "six"))
    assert "six hours" in articles.search(question)["text"]
    write(folder, "parking.txt", PARKING.encode("latin-1"))
    assert articles.search(question)["found"] is False
    assert "parking.txt' is left out, as it is not UTF-8 text" in caplog.text
    (folder / "help").rename(folder / "gone")
    assert articles.search("do you sell gift cards")["found"] is False


def test_a_restart_embeds_only_what_changed(folder, tmp_path, monkeypatch):
    monkeypatch.setattr("fanfold.intents.vector_cache.user_cache_path", lambda _: tmp_path)
    library(folder).load()
    embedded, embed = [], Encoder.embed
    monkeypatch.setattr(Encoder, "embed", lambda e, text: embedded.append(text) or embed(e, text))
    write(folder, "parking.txt", PARKING)
    library(folder).load()
    assert embedded == [f"Parking\n{PARKING}"]


def test_each_file_that_is_left_out_is_named(folder, tmp_path):
    (tmp_path / "outside").mkdir()
    (tmp_path / "outside/parking.txt").write_text(PARKING)
    (folder / "help/linked.txt").symlink_to(tmp_path / "outside/parking.txt")
    (folder / "help/more").symlink_to(tmp_path / "outside")
    (folder / "help/broken.md").symlink_to("nowhere.md")
    (folder / "help/loop.md").symlink_to("loop.md")
    os.mkfifo(folder / "help/pipe.md")
    files = {"big.txt": "a " * 600_000, "empty.md": "# Title", "terms.pdf": "%PDF"}
    for name, text in (
        files | {"wide.txt": PARKING.encode("utf-16"), "a.png": "", ".x": ""}
    ).items():
        write(folder, name, text)

    told = {text.split("'")[1].rpartition("/")[2]: text for _, text in faults(folder)}
    assert "cannot be read" in told.pop("loop.md")
    assert {name: text.partition(", as it ")[2][:22] for name, text in told.items()} == {
        "big.txt": "is over the limit of 1",
        "broken.md": "cannot be read (No suc",
        "empty.md": "has no text below its ",
        "linked.txt": "is a link out of the f",
        "more": "is a link out of the f",
        "pipe.md": "is not a Markdown, tex",
        "terms.pdf": "is not a Markdown, tex",
        "wide.txt": "is not UTF-8 text",
    }
    assert library(folder).search("where can I park my car")["found"] is False


def test_an_empty_folder_is_a_warning_and_a_missing_one_an_error(folder, load):
    for file in (folder / "help").iterdir():
        file.unlink()
    with pytest.warns(UserWarning, match="holds no article"):
        load()
    (folder / "help").rmdir()
    assert faults(folder) == [
        ("FF_KNOWLEDGE", '`knowledge.help.folder` is "help", which is not a folder')
    ]
    with pytest.raises(FanfoldError, match=r"fanfold\.toml:\d+"):
        load()


@pytest.mark.parametrize("name", ["Order_Tracker", "my help", "delegate_to_x"])
def test_a_name_that_no_tool_can_have_is_refused(load, name):
    with pytest.raises(FanfoldError, match="cannot have that name"):
        load(knowledge={name: {"folder": "help", "fallback": True}})
