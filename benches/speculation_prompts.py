"""What `speculation.py` asks for, by kind of task."""

LETTER = """\
Dear Ms Okafor,

Thank you for you're letter of 12 March about the repairs to the village hall. The committee met on Tuesday and agreed \
that the roof should be mended before the autumn, even if that means putting off the new kitchen. We have recieved \
three quotes, and the lowest is from a firm in the next town that worked on the school last year. Their foreman thinks \
the job will take about two weeks. During that time the hall will be closed, so the chess club and the choir will have \
to meet in the library. Please let me know by Friday if this causes any dificulty for your group.

Yours sincerely,
Tom Hardwick"""

NOTICE = """\
The ferry leaves the north pier at seven every morning and returns at six in the evening. Tickets can be bought on \
board, but drivers should book a day ahead, because the ferry has room for only twelve cars. Bicycles and dogs travel \
free. In winter the ferry does not sail when the wind is above force seven, and the harbour office posts a notice by \
six o'clock. Passengers who miss the last ferry can stay at the inn on the island, which keeps two rooms for that \
purpose."""

REPORT = """\
Last spring the library began to lend tools as well as books. Members can borrow a drill, a ladder or a sewing machine \
for a week, and pay nothing unless it comes back late. In the first six months there were 840 loans, and only three \
items were lost. The most popular tool was the carpet cleaner. Next year the library hopes to add garden equipment, \
and is looking for volunteers who can check and repair it on Saturday mornings."""

PYTHON = """\
def summarise(rows):
    totals = {}
    for row in rows:
        if row["status"] == "cancelled":
            continue
        key = (row["customer"], row["month"])
        totals[key] = totals.get(key, 0) + row["price"] * row["quantity"]
    lines = []
    for (customer, month), total in sorted(totals.items()):
        lines.append(f"{customer:<20} {month} {total:>10.2f}")
    return "\\n".join(lines)"""

JAVASCRIPT = """\
function debounce(callback, delay) {
  var timer = null;
  var lastArguments = null;
  function fire() {
    timer = null;
    callback.apply(null, lastArguments);
  }
  return function () {
    lastArguments = arguments;
    if (timer !== null) {
      clearTimeout(timer);
    }
    timer = setTimeout(fire, delay);
  };
}"""

CLASS = """\
class Inventory:
    def __init__(self):
        self.items = {}

    def add(self, name, count):
        self.items[name] = self.items.get(name, 0) + count

    def remove(self, name, count):
        if self.items.get(name, 0) < count:
            raise ValueError(f"not enough {name}")
        self.items[name] -= count

    def total(self):
        return sum(self.items.values())"""

TASKS = {
    "rewriting text": [
        f"Correct the spelling mistakes in this letter, and write it out in full.\n\n{LETTER}",
        f'Rewrite this text with "boat" in place of "ferry".\n\n{NOTICE}',
        f"Rewrite this text, fixing any mistakes in its grammar.\n\n{REPORT}",
    ],
    "rewriting code": [
        f"Rewrite this function with `rows` renamed to `orders`.\n\n```python\n{PYTHON}\n```",
        f"Rewrite this function with `let` in place of `var`.\n\n```javascript\n{JAVASCRIPT}\n```",
        f"Rewrite this class with type hints.\n\n```python\n{CLASS}\n```",
    ],
    "free prose": [
        "Write a short story about a lighthouse keeper who finds a letter.",
        "Why does bread go stale? Explain it in a few paragraphs.",
        "Describe a walk through a market town on an autumn morning.",
    ],
}
