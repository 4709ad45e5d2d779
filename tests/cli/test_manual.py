"""The man page, the completion and the docs agree with the command and the sources. Usage: test_manual.py BUILD-DIR"""

import re
import unittest
from pathlib import Path

from launching import BUILD, COMMAND, LaunchTest

SOURCE = Path(__file__).resolve().parents[2]


def pages_in(root):
    return [root / "README.md", root / "CHANGELOG.md", *sorted(root.glob("docs/*.md"))]


PAGES = pages_in(SOURCE)
MANUAL = [page for page in PAGES if page.name != "CHANGELOG.md"]


class Help(LaunchTest):
    def section(self, heading, *command):
        return re.search(rf"^{heading}:\n(.*?)\n\n", self.execute(COMMAND, *command, "--help").stdout, re.M | re.S)[1]

    def commands(self):
        commands = re.findall(r"^  (\w+)", self.section("Commands"), re.M)
        self.assertIn("run", commands)
        return commands

    def options(self, command):
        """As "-d, --device D"."""
        options = re.findall(r"^ {2,6}((?:-\w, )?--[a-z-]+(?: [A-Z]+)?)  ", self.section("Options", command), re.M)
        self.assertGreater(len(options), 1)
        return options


class ManPage(Help):
    def setUp(self):
        self.text = re.sub(r'\\f[IP]|[\\"]', "", (BUILD / "clferry.1").read_text())

    def entries(self, part):
        return [" ".join(tag.replace(" ,", ",").split()) for tag in re.findall(r"^\.TP\n\.\w+ (.*)", part, re.M)]

    def test_has_each_command_with_exactly_its_options(self):
        parts = dict(re.findall(r"^\.SS clferry (\w+)\n(.*?)(?=^\.S[SH])", self.text, re.M | re.S))
        self.assertEqual(list(parts), self.commands())
        for command, part in parts.items():
            self.assertEqual([*self.entries(part), "-h, --help"], self.options(command))

    def test_has_the_variables_of_the_library(self):
        variables = re.findall(r'"(CLFERRY_\w+)"', (SOURCE / "src/device/settings.c").read_text())
        self.assertEqual({entry for entry in self.entries(self.text) if entry.startswith("CLFERRY_")}, set(variables))

    def test_the_docs_name_every_option(self):
        for command in self.commands():
            page = SOURCE / "docs" / f"{command if command in ('run', 'doctor') else 'commands'}.md"
            for option in self.options(command)[:-1]:
                self.assertTrue("`" + re.search("--[a-z-]+", option)[0] in page.read_text(), f"{page} lacks {option}")


class Completion(Help):
    def complete(self, line):
        """What bash would offer at the end of the line. The program `tool` offers the words that it is given."""
        script = """source /usr/share/bash-completion/bash_completion && source "$1" && cd "$2"
                    tool() { COMPREPLY=("${COMP_WORDS[@]}"); }
                    complete -F tool tool
                    COMP_LINE=$3 COMP_POINT=${#3} COMP_WORDS=("${@:4}") COMP_CWORD=$(($# - 4))
                    _clferry
                    printf '%s\n' "${COMPREPLY[@]}" """
        words = line.replace("=", " = ").split(" ")
        return self.execute("bash", "-c", script, "-", SOURCE / "share/completion.bash", self.folder,
                            f"{COMMAND} {line}", COMMAND, *words).stdout.split()

    def test_offers_every_command_and_option(self):
        self.assertEqual(self.complete(""), [*self.commands(), "--help", "--version"])
        for command in self.commands():
            names = re.findall("--[a-z-]+", " ".join(self.options(command)))
            self.assertEqual(self.complete(f"{command} -"), names)

    def test_offers_something_for_every_value(self):
        (self.folder / "kept.trace").touch()
        for command in self.commands():
            for name, value in re.findall("(--[a-z-]+) ([A-Z]+)", " ".join(self.options(command))):
                offered = self.complete(f"{command} {name} ")
                self.assertTrue(offered and not offered[0].startswith("-"), name)
                self.assertEqual(offered == ["kept.trace"], value == "FILE", name)

    def test_values(self):
        self.assertEqual(self.complete("bench --scenario "), self.section("Scenarios", "bench").split())
        self.assertEqual(self.complete("doctor --fail-on=w"), ["waste"])
        self.assertEqual(self.complete("probe -d g"), ["gpu"])
        self.assertEqual(self.complete("probe --json --no"), ["--no-save"])

    def test_leaves_the_programs_words_to_the_program(self):
        for start in "run --", "run -q", "run --stats a", "doctor --json=a --no-hash", "doctor --json a --":
            self.assertEqual(self.complete(f"{start} tool --x"), ["tool", "--x"], start)
        self.assertIn("basename", self.complete("run -- basenam"))
        self.assertIn("basename", self.complete("run basenam"))


def prose(page):
    return re.sub(r"^```.*?^```|<!--.*?-->", "", page.read_text(), flags=re.M | re.S)


class Docs(LaunchTest):
    def expect_working_links(self, root):
        links = [(page, *link) for page in pages_in(root)
                 for link in re.findall(r"\]\(([^)#:]*)#?([^):]*)\)", prose(page))]
        self.assertGreater(len(links), len(PAGES))
        for page, path, anchor in links:
            with self.subTest(page=page.name, link=f"{path}#{anchor}"):
                target = (page.parent / path if path else page).resolve()
                self.assertTrue(target.exists() and target.is_relative_to(root.resolve()))
                if anchor:
                    headings = re.findall(r"^#+ (.*)", prose(target), re.M)
                    self.assertIn(anchor, [re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings])

    def test_links_resolve(self):
        self.expect_working_links(SOURCE)

    def test_links_resolve_in_the_installed_copy(self):
        self.execute("cmake", "--install", BUILD, "--component", "common", "--prefix", self.folder)
        installed = self.folder / "share/doc/clferry"
        self.assertEqual([page.name for page in pages_in(installed)], [page.name for page in PAGES])
        self.expect_working_links(installed)

    def test_the_readme_leads_to_every_page(self):
        for page in PAGES[1:]:
            self.assertIn(f"]({page.relative_to(SOURCE)})", PAGES[0].read_text())

    def test_paths_in_the_source_tree_exist(self):
        """They are not links, since the installed copy has no sources."""
        paths = re.findall(r"`((?:src|tests|bench|scripts|abi|\.ci)/[\w./-]+)[` ]", "".join(map(prose, MANUAL)))
        self.assertTrue(paths)
        self.assertEqual([path for path in paths if not (SOURCE / path).exists()], [])

    def test_every_function_and_flag_of_the_header_is_named(self):
        header = (SOURCE / "include/clferry.h").read_text()
        names = re.findall(r"^FERRY_API [^(]*\b(ferry_\w+)\(", header, re.M)
        names += re.findall(r"^    (FERRY_\w+) =", re.search(r"enum ferry_flag {.*?}", header, re.S)[0], re.M)
        self.assertIn("FERRY_TRY", names)
        words = set(re.findall(r"\w+", "".join(page.read_text() for page in MANUAL)))
        self.assertEqual(set(names) - words, set())

    def test_snippets_are_in_their_sources(self):
        """A comment before a snippet names its file. Spacing may differ, and a line of "..." skips code."""
        pattern = re.compile(r"^<!-- (\S+) -->\n```\w+\n(.*?)^```", re.M | re.S)
        snippets = [(page, *found) for page in PAGES for found in pattern.findall(page.read_text())]
        self.assertTrue(snippets)
        for page, path, snippet in snippets:
            pieces = [re.escape("".join(piece.split())) for piece in re.split(r"^ *\.\.\.$", snippet, flags=re.M)]
            is_there = re.search(".*".join(pieces), "".join((SOURCE / path).read_text().split()))
            self.assertTrue(is_there, f"{page.name} has what {path} has not:\n{snippet}")

    def test_every_snippet_of_the_guides_names_its_source(self):
        for name in "guide.md", "library.md":
            text = (SOURCE / "docs" / name).read_text()
            self.assertEqual(text.count("-->\n```c\n"), text.count("```c\n"), name)


if __name__ == "__main__":
    unittest.main()
