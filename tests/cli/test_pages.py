"""The HTML reports, as files and, where Chromium is installed, as it draws them."""

import base64
import hashlib
import json
import re
import shutil
import unittest
from html.parser import HTMLParser

from launching import BUILD, COMMAND, LaunchTest

BROWSER = shutil.which("chromium")
needs_browser = unittest.skipUnless(BROWSER, "chromium is not installed")

HOSTILE = "</script><!--<script><img src=x onerror=alert(1)>\"'&amp;\\ \u2028\u2029 @data@ \u00e9\U0001f600"
PROBE = (COMMAND, "probe", "--max-size", "1M", "--no-save")
OPENCL_PROGRAM = (COMMAND, "bench", "--quick", "--scenario", "buffer-create", "--size", "64K")
DATA = re.compile(r'(?<=<script id="data" type="application/json">).*?(?=</script>)')

# What a check in the browser may use. It leaves its result where the dumped document shows it.
HELPERS = """
const all = selector => [...document.querySelectorAll(selector)];
const texts = selector => all(selector).map(node => node.textContent.replaceAll("\\u00a0", " "));
const press = (selector, ...keys) => keys.forEach(key => all(selector)[0].dispatchEvent(
    new KeyboardEvent("keydown", {key})));
const tell = result => document.body.setAttribute("data-result", JSON.stringify(result));
"""


class Document(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.elements = []
        self.feed(text)

    def handle_starttag(self, tag, attrs):
        self.elements.append((tag, dict(attrs)))

    def named(self, name):
        return [attributes for tag, attributes in self.elements if tag == name]


def digest(text):
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"


def hostile_report():
    """Every text is hostile, and there are as many spans as a report can have."""
    frame = {"function": HOSTILE, "file": HOSTILE, "line": 12, "module": HOSTILE}
    bare_frame = {"function": None, "file": None, "line": None, "module": "/lib/libwrapper.so"}
    finding = {
        **dict.fromkeys(("summary", "fix", "fix_opencl", "fix_clferry"), HOSTILE),
        **{"confidence": "proven", "count": 48, "bytes": 3 << 27, "seconds": 0.031},
        "sites": [{**frame, "count": 48, "detail": HOSTILE, "stack": [frame, bare_frame]}],
    }
    time = {"wall": 2, "kernel": 1, "moving": 0.5, "waiting": 0.4995, "allocation": 0.0005, "compiling": 0, "other": 0}
    short_spans = [[1, 2e6 - 10 * index, 5, 1, "moving", 4096] for index in range(1, 100000)]
    return {
        **dict.fromkeys(("command", "ending", "verdict"), HOSTILE),
        **{"complete": False, "calls": 1234, "processes": 1, "notes": [HOSTILE]},
        "devices": [{"name": HOSTILE, "zero_copy": False, "measured": True}],
        "time": {f"{name}_seconds": seconds for name, seconds in time.items()},
        "findings": [{**finding, "id": "copy-back", "severity": "waste"},
                     {**finding, "id": "leak", "severity": "error"}],
        "timeline": {
            "lanes": [{"name": HOSTILE, "kind": "device"}, {"name": "thread 1", "kind": "host"}],
            "names": [HOSTILE, "clEnqueueReadBuffer"],
            "spans": [*short_spans, [0, 0, 1e6, 0, "kernel", 0]],
            "dropped": 7,
        },
    }


class PageTest(LaunchTest):
    def setUp(self):
        super().setUp()
        self.path = self.folder / "report.html"

    def data(self):
        return json.loads(DATA.search(self.path.read_text()).group())

    def replace_data(self, data):
        self.path.write_text(DATA.sub(lambda _: json.dumps(data).replace("<", "\\u003c"), self.path.read_text()))

    def assert_stands_alone(self):
        text = self.path.read_text(encoding="ascii")
        document = Document(text)
        self.assertEqual([tag for tag, _ in document.elements if tag != "meta"],
                         ["html", "head", "title", "style", "body", "main", "noscript", "script", "script"])
        self.assertNotIn("<", DATA.search(text).group())
        code = DATA.sub("", text).replace("http://www.w3.org/2000/svg", "")  # a name, which is never fetched
        self.assertNotRegex(code, r"://|url\(|@import|\b(src|href)=")

        style = re.search(r"<style>(.*?)</style>", text, re.S).group(1)
        script = re.search(r'<script type="module">(.*?)</script>', text, re.S).group(1)
        [policy] = [meta["content"] for meta in document.named("meta") if "http-equiv" in meta]
        self.assertEqual(dict(rule.split() for rule in policy.split(";")), {
            **dict.fromkeys(("default-src", "base-uri", "form-action"), "'none'"),
            "style-src": digest(style),
            "script-src": digest(script),
        })

    def browse(self, check):
        """Runs `check` after the page's own script, under the page's policy, and returns what it tells."""
        script = HELPERS + check
        text = self.path.read_text().replace("script-src ", f"script-src {digest(script)} ", 1)
        self.path.write_text(text.replace("</body>", f'<script type="module">{script}</script></body>'))
        # Chromium's sandbox does not start in a container or for root.
        result = self.execute(
            BROWSER, "--headless", "--no-sandbox", "--disable-gpu", "--disable-background-networking",
            "--host-resolver-rules=MAP * ~NOTFOUND", f"--user-data-dir={self.folder / 'browser'}",
            "--window-size=1200,900", "--enable-logging=stderr", "--dump-dom", self.path.as_uri())
        # Script errors and breaches of the policy both go to the console.
        self.assertEqual([line for line in result.stderr.splitlines() if ":CONSOLE" in line], [])
        document = Document(result.stdout)
        self.assertEqual(document.named("img"), [])
        self.assertEqual(len(document.named("script")), 3)
        return json.loads(document.named("body")[0]["data-result"])


class Probe(PageTest):
    made = None

    def probe(self):
        """Returns what --json printed. Measuring takes seconds, so the tests share one run."""
        if not Probe.made:
            Probe.made = self.execute(*PROBE, "--json", "--html", self.path).stdout, self.path.read_text()
        self.path.write_text(Probe.made[1])
        return json.loads(Probe.made[0])

    def test_page_holds_what_json_prints(self):
        printed = self.probe()
        self.assert_stands_alone()
        self.assertEqual(self.data(), printed)

    def test_unwritable_file_is_refused_before_measuring(self):
        result = self.execute(*PROBE, "--html", self.folder / "missing" / "report.html", status=1)
        self.assertIn("cannot write", result.stderr)
        self.assertEqual(result.stdout, "")

    def test_text_is_printed_too_and_a_full_disk_is_a_failure(self):
        result = self.execute(*PROBE, "--html", "/dev/full", status=1)
        self.assertIn("Zero-copy", result.stdout)
        self.assertIn("No space left", result.stderr)

    @needs_browser
    def test_curves_are_drawn_for_each_device(self):
        device = self.probe()["devices"][0]
        missing = {"name": "missing", "recipe": "", "available": False, "reason": HOSTILE, "samples": []}
        self.replace_data({"devices": [device, {**device, "name": HOSTILE, "paths": [*device["paths"], missing]}]})
        seen = self.browse("""
            const curves = () => all("article:first-child .curve").length;
            const before = curves();
            press(".plot", "ArrowLeft");
            const tooltip = texts(".tooltip b, .tooltip dd");
            all(".toggle").find(button => button.textContent.startsWith("rw-pinned")).click();
            tell({before, after: curves(), tooltip, names: texts("h1"), reasons: texts("section > .pairs dd"),
                  points: all("polyline").map(line => line.getAttribute("points")).join(" ")});
        """)
        available = sum(path["available"] for path in device["paths"])
        self.assertEqual((seen["before"], seen["after"]), (available + 1, available))
        self.assertRegex(seen["points"], r"^[\d., ]+$")
        self.assertEqual(seen["tooltip"][:2], [device["best_path"], "1 MiB"])
        self.assertEqual(seen["names"], [device["name"], HOSTILE])
        self.assertEqual(seen["reasons"][-1], HOSTILE)


class Doctor(PageTest):
    def examine(self, *program):
        self.execute(COMMAND, "doctor", "--html", self.path, "--", *program)
        return self.data()

    def test_hostile_command_stays_data(self):
        report = self.examine("true", HOSTILE)
        self.assert_stands_alone()
        # The command may be quoted, so the pieces without quotes are what must come through.
        for piece in ("</script><!--<script><img src=x onerror=alert(1)>", "@data@ \u00e9\U0001f600"):
            self.assertIn(piece, report["command"])

    @needs_browser
    def test_program_without_calls(self):
        report = self.examine("true", HOSTILE)
        seen = self.browse('tell({title: texts("h1"), empty: texts(".empty b"), sections: texts("h2")});')
        self.assertEqual(seen, {"title": [report["command"]], "empty": ["Nothing to show."], "sections": []})

    @needs_browser
    def test_real_report_is_drawn(self):
        report = self.examine(*OPENCL_PROGRAM)
        seen = self.browse('tell({sections: texts("h2"), ids: texts(".finding h3 code"), text: texts("main")[0]});')
        self.assertEqual(seen["sections"], ["Where the time went", "Findings", "Timeline"])
        self.assertEqual(seen["ids"], [finding["id"] for finding in report["findings"]])
        self.assertIn(report["verdict"].replace("`", ""), seen["text"])
        self.assertNotRegex(seen["text"], "undefined|NaN")

    @needs_browser
    def test_crash_comes_first_and_gets_no_all_clear(self):
        program = BUILD / "tests/programs/habits/habits", "crashes_in_a_call"
        self.execute(COMMAND, "doctor", "--html", self.path, "--", *program, status=None)
        end = self.data()["abnormal_end"]
        seen = self.browse('tell({sections: texts("h2"), calls: texts(".site"), text: texts("main")[0]});')
        self.assertEqual(seen["sections"][0], "How it ended")
        self.assertRegex(seen["calls"][-1], r"clSetKernelArg of step_once in crashes_in_a_call .*\d never returned")
        for part in end["summary"], end["culprit"], "does not clear the program":
            self.assertIn(part, seen["text"])
        self.assertNotRegex(seen["text"], "undefined|NaN|None\\.")

    @needs_browser
    def test_hostile_report_stays_text(self):
        self.examine("true")
        self.replace_data(hostile_report())
        seen = self.browse("""
            const [canvas] = all("canvas");
            const pixels = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height).data;
            const colours = [...new Set(new Uint32Array(pixels.buffer))];
            const isPainted = name => {
                const hex = getComputedStyle(canvas).getPropertyValue(name).trim().slice(1);
                return colours.includes(parseInt(`ff${hex.match(/../g).reverse().join("")}`, 16));
            };
            const tooltipAfter = (...keys) => (press(".lanes", ...keys), texts(".tooltip b, .tooltip dd"));
            tell({
                hostile: texts("h1, .verdict, .notice, .finding > p, .site .function, .detail, .fixes dd"),
                ids: texts(".finding h3 code"), split: texts(".split dd"), frames: texts(".stack li"),
                painted: ["--green", "--purple"].map(isPainted),
                tooltips: [tooltipAfter("n"), tooltipAfter("n", "Enter"), tooltipAfter("n"), tooltipAfter("0")],
            });
        """)
        self.assertEqual(seen["hostile"], [HOSTILE] * 13)
        self.assertEqual(seen["ids"], ["leak", "copy-back"])
        self.assertEqual(seen["split"], ["1.00 s 50%", "500 ms 25%", "500 ms 25%", "500 \u00b5s <1%"] + ["0 s 0%"] * 2)
        self.assertEqual(seen["frames"][:2], [f"{HOSTILE} {HOSTILE}:12", "unknown function /lib/libwrapper.so"])
        self.assertEqual(seen["painted"], [True, False])
        first, fitted, following, after_reset = seen["tooltips"]
        self.assertEqual(first, [HOSTILE, "0", "1.00 s"])
        self.assertEqual(fitted, ["clEnqueueReadBuffer", "1.000010000 s", "5.00 \u00b5s", "4 KiB"])
        self.assertEqual((following[1], after_reset), ("1.000020000 s", []))


if __name__ == "__main__":
    unittest.main()
