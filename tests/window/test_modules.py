"""The modules that the console and the chat window share, under the console's own policy."""

import pytest

from tests.console.browser import chromium
from tests.server.serving import Server

pytestmark = pytest.mark.browser

IMPORTS = """async () => {
  for (const name of ["view", "http", "sender", "stream", "markdown"]) {
    Object.assign(window, await import(`/web/${name}.js`));
  }
  window.until = async (test) => {
    while (!test()) await new Promise((resolve) => setTimeout(resolve, 10));
  };
}"""
AGENT = 'AGENT: Desk\nGOAL: "Help"\n'


@pytest.fixture
async def tab(tmp_path):
    """`await tab()` opens another tab of one browser. A script error fails the test."""
    (tmp_path / "desk.agent.abl").write_text(AGENT)
    server, faults = await Server(tmp_path, key="k" * 32).ready(), []

    async def open_tab():
        page = await context.new_page()
        page.on("pageerror", lambda error: faults.append(error))
        await page.goto(f"{server.url}/web/view.js")
        await page.evaluate(IMPORTS)
        return page

    try:
        async with chromium() as browser:
            context = await browser.new_context()
            yield open_tab
    finally:
        server.kill()
    assert faults == []


async def test_a_closed_view_draws_nothing_late(tab):
    done = await (await tab()).evaluate("""async () => {
      const parent = new View(), view = new View(parent), done = [];
      const late = Promise.withResolvers();
      const running = view.run(
        async () => done.push(await view.wait(late.promise)), () => done.push("error"));
      view.after(0, () => done.push("timer"));
      view.every(0, () => done.push("round"));
      view.on(window, "poke", () => done.push("listener"));
      late.resolve("answer");
      parent.close();
      new View(parent).after(0, () => done.push("child"));
      dispatchEvent(new Event("poke"));
      await running;
      await new View().sleep(20);
      return done;
    }""")
    assert done == []


async def test_messages_go_in_order_under_one_id_through_every_passing_fault(tab):
    sent, left = await (await tab()).evaluate("""async () => {
      const faults = [new TypeError(), new Problem({ status: 409, code: "conversation_busy" }),
        null, new Problem({ status: 429 }), new Problem({ status: 503 }), null,
        new Problem({ status: 413, code: "too_large", detail: "Too long." }), null];
      const sent = [], ids = [];
      const sender = new Sender(new View(), "c", { async send({ id }) {
        sent.push(ids.indexOf(id));
        const fault = faults.shift();
        if (fault) throw fault;
      } });
      ids.push(...[0, 1, 2, 3].map((text) => sender.add({ text })));
      await until(() => !sender.busy);
      const left = sender.messages.map(({ body, state, error }) => [body.text, state, error.code]);
      sender.retry(ids[2]);
      await until(() => !sender.messages.length);
      return [sent, left];
    }""")
    assert sent == [0, 0, 0, 1, 1, 1, 2, 3, 2]
    assert left == [[2, "unsent", "too_large"]]


async def test_two_tabs_share_a_queue_and_one_takes_over_when_the_other_closes(tab):
    first, second = await tab(), await tab()
    start = """(hangs) => {
      window.sent = [];
      window.sender = new Sender(new View(), "c", { async send({ body }) {
        sent.push(body.text);
        if (hangs) await new Promise(() => {});
      } });
    }"""
    await first.evaluate(start, True)
    await first.evaluate("() => (sender.add({ text: 'a' }), until(() => sent.length))")
    await second.evaluate(start, False)
    await second.evaluate("until(() => sender.busy).then(() => sender.add({ text: 'b' }))")
    await first.evaluate("until(() => sender.messages.length === 2)")
    assert await second.evaluate("sent") == []

    await first.close()
    assert await second.evaluate("until(() => !sender.busy).then(() => sent)") == ["a", "b"]


async def test_a_message_left_for_hours_waits_to_be_sent_by_hand(tab):
    sent, codes = await (await tab()).evaluate("""async () => {
      const earlier = new View(), sent = [], now = Date.now();
      new Sender(earlier, "c", { send: () => new Promise(() => {}) }).add({ text: "cancel it" });
      earlier.close();
      Date.now = () => now + 7_200_000;
      const sender = new Sender(new View(), "c", { send: ({ body }) => sent.push(body.text) });
      await until(() => !sender.busy);
      return [sent, sender.messages.map(({ error }) => error.code)];
    }""")
    assert (sent, codes) == ([], ["stale"])


async def test_a_sweep_drops_only_old_messages_of_other_queues(tab):
    names = await (await tab()).evaluate("""() => {
      const view = new View(), now = Date.now();
      const add = (name) => new Sender(view, name, { send: () => new Promise(() => {}) }).add({});
      ["a:kept", "a:old", "b:old"].forEach(add);
      Date.now = () => now + 7_200_000;
      add("a:new");
      Sender.sweep("a:", "a:kept");
      return Sender.names().sort();
    }""")
    assert names == ["a:kept", "a:new", "b:old"]


async def test_a_double_click_is_one_choice_however_fast_the_answer(tab):
    sent = await (await tab()).evaluate("""async () => {
      const sent = [];
      const sender = new Sender(new View(), "c", { send: ({ body }) => sent.push(body) });
      sender.choose("first", { detail: 1 });
      sender.choose("at once", { detail: 1 });
      await until(() => sender.canChoose);
      sender.choose("slow second click", { detail: 2 });
      sender.choose("second", { detail: 1 });
      await until(() => !sender.busy);
      return sent;
    }""")
    assert sent == ["first", "second"]


async def test_a_stream_goes_on_from_its_last_id_until_it_is_refused(tab):
    seen = await (await tab()).evaluate(r"""async () => {
      const seen = [];
      const answers = [
        () => new Response('id: 1\r\ndata: "a"\r\n\r\nid: 2\ndata: "cut'),
        () => { throw new Problem(); },
        () => new Response('event: error\ndata: {"status":401,"code":"expired"}\n\n'),
      ];
      await follow(new View(), {
        open: async (last) => (seen.push(`open ${last}`), answers.shift()()),
        onEvent: ({ data }) => seen.push(data),
        onTrouble: (error) => seen.push(error?.code ?? "back"),
      }).catch((error) => seen.push(error.code));
      return seen;
    }""")
    assert seen == ["open undefined", "a", "open 1", "unreachable", "open 1", "back", "expired"]


async def test_only_three_streams_stay_open_and_none_in_a_hidden_tab(tab):
    visits = await (await tab()).evaluate("""async () => {
      const opened = [[], [], [], [], []];
      const live = () => opened.flat().filter((signal) => !signal.aborted).length;
      for (const signals of opened) {
        follow(new View(), {
          open: async (_, signal) => (signals.push(signal), new Response(new ReadableStream())),
        });
      }
      await until(() => opened.filter((signals) => signals.length > 1).length === 2);
      const visits = opened.map((signals) => signals.length > 1);
      for (const hidden of [true, false]) {
        Object.defineProperty(document, "hidden", { value: hidden, configurable: true });
        document.dispatchEvent(new Event("visibilitychange"));
        await until(() => (hidden ? live() === 0 : live() >= 3));
      }
      return visits;
    }""")
    assert sorted(visits) == [False, False, False, True, True]


DRAW = """(texts) => texts.map((text) => {
  const box = document.createElement("div");
  box.append(markdown(text, ["See <https://own.example/a>"]));
  return {
    text: box.textContent,
    tags: [...new Set([...box.querySelectorAll("*")].map((node) => node.localName))].join(" "),
    links: [...box.querySelectorAll("a")].map((a) => a.href),
    safe: [...box.querySelectorAll("a")].every((a) => a.relList.contains("noopener")),
    numbers: [...box.querySelectorAll("li")].map((item) => item.value),
  };
})"""
# What is written, what is shown (None: the same), and where its links go.
LINKS = [
    ("<img src=x onerror=alert(1)><script>alert(1)</script>", None, []),
    ("[a](javascript:alert(1)) [b](JaVaScRiPt:x) <data:text/html,x>", None, []),
    ("[a](/v1/runs) [b](//evil.example) [c](file:///etc/passwd)", None, []),
    ("[a](https://shop.example@evil.example)", None, ["https://shop.example/"]),
    ("See https://shop.example/a or setup.py", None, ["https://shop.example/a"]),
    (
        "[https://shop.example](https://evil.example/x)",
        "https://shop.example (https://evil.example/x)",
        ["https://evil.example/x"],
    ),
    (
        "https://\u0430pple.example",
        "https://\u0430pple.example (https://xn--pple-43d.example/)",
        ["https://xn--pple-43d.example/"],
    ),
    (
        "![map](https://x.example/a.png)",
        "map (https://x.example/a.png)",
        ["https://x.example/a.png"],
    ),
    ("[](https://x.example)", "https://x.example/", ["https://x.example/"]),
    ("[Call](tel:+15550100)", "Call (+15550100)", ["tel:+15550100"]),
    ("[1]: https://x.example/a", None, ["https://x.example/a"]),
    ("help@shop.example", None, ["mailto:help@shop.example"]),
    ("2*3*4, A_B*c*d, 2**8 and 3**2, C:\\*x &amp; \\\\host", None, []),
    ("****1234, **1234 or **5678, __init__, _a_, +44 *** *** 12", None, []),
    ("SSN ***-**-1234, born **/**/1990, phone (***) ***-1234, CPF ***.***.***-12", None, []),
    ("***@***.com, 192.168.*.*, *.*, **:**, **/12/**, ***-12-***, **\u2013**", None, []),
    ("***-1234 of J***, **/1990 to 12/**, (**) or (**), *.txt or a*", None, []),
    ('**Note:** **$5**, **-$2.50**, **(a)** **"b"**', 'Note: $5, -$2.50, (a) "b"', []),
    ("**Yes**/**No** **Note :** **✅** **Done.**", "Yes/No Note : ✅ Done.", []),
    ("**https://shop.example/a/**", "https://shop.example/a/", ["https://shop.example/a/"]),
    ("*a*, **b c**: ***d*** (**e *f* g**) 这是**重点**啊", "a, b c: d (e f g) 这是重点啊", []),
    ("About [it](https://own.example/a)", "About it (https://own.example/a)", []),
    ("About https://own.example/a.", None, []),
]


async def test_markup_stays_text_and_a_link_says_where_it_goes(tab):
    drawn = await (await tab()).evaluate(DRAW, [written for written, _, _ in LINKS])
    assert [(each["text"], each["links"]) for each in drawn] == [
        (shown or written, links) for written, shown, links in LINKS
    ]
    assert all(each["safe"] and "img" not in each["tags"] for each in drawn)


async def test_markdown_is_drawn_unless_it_is_too_deep_or_too_long(tab):
    page = await tab()
    rich = "# A\n**b** `c`\nd\n\n3. e\n7. e\n\n> f\n\n```\ng\n```\n\n|h|\n|-:|\n|i|"
    [drawn] = await page.evaluate(DRAW, [rich])
    assert drawn["tags"] == "p strong code br ol li blockquote pre table thead tr th tbody td"
    assert drawn["numbers"] == [3, 7]
    masked = "Card ****1234, j***@x.example or m***@y.example"
    assert (await page.evaluate(DRAW, [masked]))[0]["text"] == masked

    table = "|a" * 2000 + "|\n" + "|-" * 2000 + "|\n" + "x\n" * 2000
    hard = [">" * 9000 + "x", "- " * 5000 + "x", "*" * 5000 + "x" + "*" * 5000, "[" * 19_000]
    hard += ["[a](" * 4000 + "x", "**x** " * 200_000, table, "[a]: https://x.example"]
    assert [each["text"] for each in await page.evaluate(DRAW, hard)] == hard
