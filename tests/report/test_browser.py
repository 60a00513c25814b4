"""Reports in real Chromium, which is driven over its DevTools pipe."""

import json
import os
import select
import shutil
import subprocess
from itertools import count

import pytest
from support.reports import HOSTILE

import fedrl

FLAGS = [
    *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update", "--remote-debugging-pipe"),
    "--host-resolver-rules=MAP * ~NOTFOUND",
]
SURVEY = """({
    text: document.body.innerText,
    active: document.querySelectorAll('script, img, link, iframe, a, form, [onerror], [style]').length,
    overflow: document.documentElement.scrollWidth - document.documentElement.clientWidth,
    rounded: getComputedStyle(document.querySelector('.card')).borderRadius,
    lines: [...document.querySelectorAll('polyline')].map(line => line.getBoundingClientRect().width),
})"""


class Browser:
    def __init__(self, process):
        self.process, self.events, self.session = process, [], {}
        self._numbers, self._unread = count(1), b""
        target = self.call("Target.createTarget", url="about:blank")
        self.session = self.call("Target.attachToTarget", **target, flatten=True)
        for domain in ("Page", "Network", "Log"):
            self.call(f"{domain}.enable")

    def call(self, method, **params):
        number = next(self._numbers)
        message = {"id": number, "method": method, "params": params, **self.session}
        self.process.stdin.write(json.dumps(message).encode() + b"\0")
        return self._until(lambda reply: reply.get("id") == number)["result"]

    def visit(self, file, width):
        self.call(
            "Emulation.setDeviceMetricsOverride", width=width, height=800, deviceScaleFactor=1, mobile=False
        )
        self.events.clear()
        self.call("Page.navigate", url=file.as_uri())
        if not self.seen("Page.loadEventFired"):
            self._until(lambda event: event.get("method") == "Page.loadEventFired")

    def evaluate(self, expression):
        reply = self.call("Runtime.evaluate", expression=expression, returnByValue=True, awaitPromise=True)
        return reply["result"]["value"]

    def seen(self, method):
        return [event["params"] for event in self.events if event.get("method") == method]

    def _until(self, wanted):
        while True:
            while b"\0" not in self._unread:
                assert select.select([self.process.stdout], [], [], 120)[0], "Chromium does not answer."
                chunk = self.process.stdout.read(2**16)
                assert chunk, "Chromium has ended."
                self._unread += chunk
            message, _, self._unread = self._unread.partition(b"\0")
            self.events.append(json.loads(message))
            if wanted(self.events[-1]):
                return self.events[-1]


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    if (chromium := shutil.which("chromium") or shutil.which("chromium-browser")) is None:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("Chromium is not on PATH.")
    flags = [*FLAGS, f"--user-data-dir={tmp_path_factory.mktemp('chromium')}"]
    flags += ["--no-sandbox"] * (os.geteuid() == 0)  # as root it does not start otherwise
    with subprocess.Popen(
        ["sh", "-c", 'exec "$@" 3<&0 4>&1 >/dev/null 2>&1', "sh", chromium, *flags],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        bufsize=0,
    ) as process:
        try:
            yield Browser(process)
        finally:
            process.terminate()


@pytest.fixture(scope="module")
def pages(runs, tmp_path_factory):
    """Each kind of page, and the hostile names that it must show."""
    comparison = tmp_path_factory.mktemp("comparison") / "comparison.html"
    fedrl.report(runs / "federation", runs / "fast-fedpg", runs / "fedavg-pg", out=comparison)
    named = {"federation": HOSTILE, "search": HOSTILE, "planner": [], "fast-fedpg": []}
    own = {name: (runs / name / "report.html", names) for name, names in named.items()}
    return own | {"comparison": (comparison, HOSTILE[:1])}


@pytest.mark.parametrize("width", [360, 1280])
@pytest.mark.parametrize("kind", ["federation", "search", "planner", "fast-fedpg", "comparison"])
def test_a_page_fits_the_window_shows_names_as_text_and_requests_nothing(browser, pages, kind, width):
    file, names = pages[kind]
    browser.visit(file, width)
    page = browser.evaluate(SURVEY)
    assert [name for name in names if name not in page["text"]] == []
    assert (page["active"], page["overflow"], page["rounded"]) == (0, 0, "10px")
    assert max(page["lines"]) > 100
    assert [sent["request"]["url"] for sent in browser.seen("Network.requestWillBeSent")] == [file.as_uri()]
    assert browser.seen("Log.entryAdded") == []


def test_the_policy_stops_markup_that_got_past_the_escaping(browser, runs, tmp_path):
    html = (runs / "planner" / "report.html").read_text(encoding="utf-8")
    planted = "<script>window.ran = 1</script><img src=absent.png onerror='window.ran = 1'>"
    guarded = html.replace("<body>", f"<body>{planted}")
    for text, ran in ((guarded, False), (guarded.replace("Content-Security-Policy", "Nothing"), True)):
        (file := tmp_path / f"{ran}.html").write_text(text, encoding="utf-8")
        browser.visit(file, 800)
        assert browser.evaluate("'ran' in window") is ran
