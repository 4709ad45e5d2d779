"""A saved trace holds none of the user's data. Usage: test_privacy.py BUILD-DIR"""

import itertools
import unittest

from launching import BUILD, LaunchTest

GUEST = BUILD / "tests" / "layer" / "record" / "guest"

# From src/trace/format.h: kinds, and places among a record's numbers.
CONTENT, MEMORY, ARGUMENT, COMMAND = 9, 34, 36, 38
HASH_PLACE = {CONTENT: 1, MEMORY: 12, COMMAND: 15}
ARGUMENT_INDEX, ARGUMENT_VALUE = 6, 7


def varint(stream):
    value = 0
    for shift in itertools.count(0, 7):
        byte = next(stream)
        value |= (byte & 127) << shift
        if byte < 128:
            return value


def records(trace):
    """Each as its kind and its numbers."""
    rest = trace.partition(b"\n")[2]
    while rest:
        end = 16 + int.from_bytes(rest[:4], "little")
        stream, rest = iter(rest[16:end]), rest[end:]
        for kind in stream:
            numbers = [varint(stream) for _ in range(next(stream))]
            bytes(itertools.islice(stream, varint(stream)))
            yield kind, numbers + [0] * 127


def hashes(trace):
    return [numbers[HASH_PLACE[kind]] for kind, numbers in records(trace) if kind in HASH_PLACE]


class Privacy(LaunchTest):
    def trace(self, key, *options):
        self.examine("--save", self.folder / "trace", *options, GUEST, "secrets", stdin=key)
        return (self.folder / "trace").read_bytes()

    def test_no_number_or_text_is_the_key(self):
        for options in [], ["--no-hash"]:
            trace = self.trace("hunter2!", *options)
            self.assertNotIn(b"hunter2", trace)
            self.assertNotIn(int.from_bytes(b"hunter2!", "little"), [n for _, ns in records(trace) for n in ns])

    def test_handles_stay_and_a_scalar_that_equals_one_goes(self):
        arguments = [numbers for kind, numbers in records(self.trace("hunter2!")) if kind == ARGUMENT]
        self.assertEqual([n[ARGUMENT_VALUE] > 1 for n in arguments if n[ARGUMENT_INDEX] == 0], [True] * 2)
        self.assertEqual([n[ARGUMENT_VALUE] > 1 for n in arguments if n[ARGUMENT_INDEX] == 1], [False] * 5)

    def test_what_stands_for_contents_does_not_depend_on_them(self):
        first = hashes(self.trace("hunter2!"))
        self.assertEqual(sum(map(bool, first)), 11)
        self.assertEqual(hashes(self.trace("aaaabbbb")), first)

    def test_arguments_of_the_program_are_in_the_report_alone(self):
        trace = self.folder / "trace"
        live = self.examine("--save", trace, "env", "PASSWORD=hunter2", GUEST, "few_calls").report
        self.assertIn("hunter2", live["command"])
        self.assertNotIn(b"hunter2", trace.read_bytes())
        self.assertEqual(self.examine("--load", trace).report, {**live, "command": "env"})


if __name__ == "__main__":
    unittest.main()
