"""Reading a report as its reader would."""

from html.parser import HTMLParser

HOSTILE = [
    "</script><img src=x onerror=alert(1)>",
    '"><link rel=stylesheet href=x.css></style></title></svg><script>alert(1)</script>',
    "{{ 7 * 7 }} &amp; </pre><iframe src=x.html>",
]


class Document(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.elements, self.texts = [], []
        self.feed(html)

    @classmethod
    def of(cls, path):
        return cls((path / "report.html" if path.is_dir() else path).read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.elements.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.texts += filter(None, [data.strip()])

    def has(self, part):
        return any(part in text for text in self.texts)
