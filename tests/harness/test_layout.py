"""Each rule of scripts/check-layout fails on a small tree that breaks it. Usage: test_layout.py BUILD-DIR"""

import json
import os
import re
import sys
import unittest
from pathlib import Path

from launching import LaunchTest

SCRIPT = Path(__file__).resolve().parents[2] / "scripts" / "check-layout"


def calling(name, *callees):
    declarations = "".join(f"void fy_{callee}(void);\n" for callee in callees)
    return declarations + f"void fy_{name}(void) {{ {' '.join(f'fy_{callee}();' for callee in callees)} }}\n"


class Layout(LaunchTest):
    def build(self, files):
        entries = []
        for name, text in files.items():
            source, output = self.folder / "src" / name, self.folder / "build/src/all.dir" / f"{name}.o"
            for path in source, output:
                path.parent.mkdir(parents=True, exist_ok=True)
            source.write_text(text)
            if source.suffix == ".c":
                words = ["cc", f"-I{self.folder}/src", "-fPIC", "-o", str(output), "-c", str(source)]
                self.execute(*words)
                entries.append(dict(directory=str(self.folder), file=str(source), command=" ".join(words)))
        (self.folder / "build/compile_commands.json").write_text(json.dumps(entries))

    def expect(self, *faults, paths=()):
        """Each fault is a place and a rule."""
        result = self.execute(sys.executable, SCRIPT, self.folder / "build", *paths, "--root", self.folder,
                              status=1 if faults else 0)
        self.assertCountEqual(re.findall(r"^src/(\S+): \[(\w+)\]", result.stdout, re.MULTILINE), faults, result.stdout)
        return result.stdout

    def test_what_is_allowed_passes(self):
        self.build({
            "os/os.h": "#include <pthread.h>\n",
            "os/linux/id.c": "#include <unistd.h>\nint fy_id(void) { return getpid(); }\n",
            "base/a.c": '#include "os/os.h"\nint fy_id(void), fy_state;\nint fy_low(void) { return fy_id(); }\n',
            "base/text.c": '#include <stdio.h>\n#include <string.h>\n'
                           'char *fy_copy(char *text) { sscanf(text, "%s", text); return strdup(text); }\n',
            "flow/a.c": calling("a", "b", "c", "low"), "flow/b.c": calling("b", "a"), "flow/c.c": calling("c"),
            "flow/count.c": "#include <stdatomic.h>\natomic_int count = 1; /* not atomic_load(&count) */\n"
                            "int fy_count(void) { return atomic_load_explicit(&count, memory_order_relaxed); }\n"})
        self.expect()

    def test_a_folder_that_is_no_room(self):
        self.build({"core/a.c": calling("a")})
        self.expect(("core", "rooms"))

    def test_an_include_from_above(self):
        self.build({"flow/a.h": "", "base/a.c": '#include "flow/a.h"\n', "base/b.h": '#include "../flow/a.h"\n'})
        self.expect(("base/a.c:1", "rooms"), ("base/b.h:1", "rooms"))

    def test_a_call_to_above_that_needs_no_include(self):
        self.build({"flow/a.c": calling("high"), "base/a.c": calling("low", "high")})
        self.assertIn("fy_high", self.expect(("base/a.c", "rooms")))
        self.expect(paths=["src/flow"])

    def test_a_circle_of_three_files(self):
        self.build({"flow/a.c": calling("a", "b"), "flow/b.c": calling("b", "c"), "flow/c.c": calling("c", "a")})
        self.assertIn("c.c -> a.c (fy_a)", self.expect(("flow/", "circles")))

    def test_two_pairs_that_share_a_file(self):
        self.build({"flow/a.c": calling("a", "b", "c"), "flow/b.c": calling("b", "a"), "flow/c.c": calling("c", "a")})
        self.expect(("flow/", "circles"))

    def test_a_circle_through_a_table_of_functions(self):
        self.build({"flow/a.c": "extern void (*const fy_table[])(void);\nvoid fy_a(void) { fy_table[0](); }\n",
                    "flow/b.c": "void fy_c(void);\nvoid (*const fy_table[])(void) = {fy_c};\n",
                    "flow/c.c": calling("c", "a")})
        self.expect(("flow/", "circles"))

    def test_headers_of_the_system(self):
        self.build({"os/linux/file.h": "", "base/a.c": calling("a"),
                    "base/a.h": '#include <unistd.h>\n#include "signal.h"\n#include "os/linux/file.h"\n'})
        self.expect(*[(f"base/a.h:{line}", "system") for line in (1, 2, 3)])

    def test_a_system_call_that_needs_no_include(self):
        self.build({"base/a.c": "int getpid(void);\nint fy_id(void) { return getpid(); }\n"})
        self.assertIn("getpid", self.expect(("base/a.c", "system")))

    def test_atomics_without_an_ordering(self):
        uses = ["n++;", "n = 1;", "n += 2;", "if (n) return 1;", "atomic_store(&n, 1);", "atomic_fetch_add(&n, 1);",
                "__sync_synchronize();", "return n;"]
        lines = ["#include <stdatomic.h>", "int fy_a(void) { static atomic_int n;", *uses, "}"]
        self.build({"base/a.c": "\n".join(lines)})
        self.expect(*[(f"base/a.c:{3 + line}", "atomics") for line in range(len(uses))])

    def test_a_source_that_the_build_has_not_compiled(self):
        self.build({"base/a.c": calling("a")})
        (self.folder / "src/base/new.c").write_text(calling("new"))
        os.utime(self.folder / "build/src/all.dir/base/a.c.o", (0, 0))
        self.expect(("base/a.c", "build"), ("base/new.c", "build"))


if __name__ == "__main__":
    unittest.main()
