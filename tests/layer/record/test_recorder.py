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

    def test_query_of_a_released_buffer_is_found_even_if_it_crashes(self):
        (finding,) = self.examine(GUEST, "asks_about_released_buffer", status=None).report["findings"]
        self.assertEqual((finding["id"], finding["confidence"]), ("use-after-release", "proven"))
        self.assertIn("uses a buffer that was released", finding["sites"][0]["detail"])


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
