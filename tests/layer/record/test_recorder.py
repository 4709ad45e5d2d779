"""A program works the same under the recorder. Usage: test_recorder.py BUILD-DIR [CLASS...]"""

import unittest

from launching import BUILD, LaunchTest

GUEST = BUILD / "tests" / "layer" / "record" / "guest"


class Guest(LaunchTest):
    def test_errno_and_dlerror_stay(self):
        self.assertTrue(self.examine(GUEST, "errno_and_dlerror_stay").report["complete"])

    def test_recorder_takes_little_of_a_stack(self):
        bare = int(self.execute(GUEST, "stack_use").stdout)
        self.assertLessEqual(int(self.examine(GUEST, "stack_use").stdout), bare + 4096)

    def test_query_of_a_released_object_is_found_even_if_it_crashes(self):
        for noun in "a buffer", "an image", "a kernel", "a program":
            with self.subTest(noun):
                case = f"asks_about_released_{noun.split()[1]}"
                (finding,) = self.examine(GUEST, case, status=None).report["findings"]
                self.assertEqual(finding["id"], "use-after-release")
                self.assertIn(f"uses {noun} that was released", finding["sites"][0]["detail"])
                if noun != "a program":  # which a kernel might have kept alive
                    self.assertEqual(finding["confidence"], "proven")


class Callbacks(LaunchTest):
    def expect_same(self, case):
        self.execute(GUEST, case, CASE_SECONDS=30)
        self.assertTrue(self.examine(GUEST, case, CASE_SECONDS=30).report["complete"])

    def test_callback_polls_another_event(self):
        self.expect_same("callback_polls_another_event")

    def test_callback_waits_for_a_thread_that_calls(self):
        self.expect_same("callback_waits_for_a_thread_that_calls")

    def test_destructor_polls_an_event(self):
        self.expect_same("destructor_polls_an_event")


if __name__ == "__main__":
    unittest.main()
