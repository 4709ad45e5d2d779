"""`clferry run` adds no wait, hang or need of stack to a program. Usage: test_guest.py BUILD-DIR CLASS"""

import itertools
import unittest

from launching import BUILD, LaunchTest


class GuestTest(LaunchTest):
    """Each class has the program of its name. CASE_SECONDS turns a hang into a failure."""

    @property
    def program(self):
        return BUILD / "tests" / "layer" / "run" / f"run_{type(self).__name__.lower()}"

    def run_case(self, case, force=False, **variables):
        return self.accelerate(self.program, case, force=force, CLFERRY_THREADS=2, CASE_SECONDS=60, **variables)


class Overlap(GuestTest):
    def test_no_call_waits_where_the_drivers_does_not(self):
        self.assertGreater(self.run_case("never_wait").stats["passed_reasons"]["asynchronous"], 40)

    def test_every_call_gains_where_the_drivers_blocks(self):
        stats = self.run_case("every_call", STRICT_BLOCKS="all").stats
        self.assertGreater(stats["accelerated_calls"], 12 + 3 + 6 * 2, stats)  # creations and checks are the first two

    def test_reads_that_block_say_nothing_of_writes(self):
        self.assertGreater(self.run_case("writes_never_wait", STRICT_BLOCKS="reads").stats["accelerated_calls"], 0)

    def test_a_read_waits_for_a_kernel_only_if_the_drivers_does(self):
        on_idle_queues = self.run_case("read_behind_kernels", STRICT_BLOCKS="idle")
        always = self.run_case("read_behind_kernels", STRICT_BLOCKS="all")
        self.assertLess(int(on_idle_queues.stdout.split()[-1]), 4)
        self.assertLess(always.stats["passed_reasons"]["queue_busy"], 6)
        self.assertGreater(always.stats["accelerated_calls"], 4)

    def test_a_queue_on_which_a_non_blocking_call_has_waited_is_left_alone(self):
        stats = self.run_case("two_threads_share_a_queue").stats
        self.assertGreaterEqual(stats["passed_reasons"]["queue_shared"], 8, stats)

    def test_memory_that_a_buffer_pins_passes(self):
        self.assertEqual(self.run_case("lent_memory", STRICT_BLOCKS="all").stats["passed_reasons"]["pinned"], 8)


class Pins(GuestTest):
    def test_non_blocking_calls_move_from_a_pin(self):
        stats = self.run_case("non_blocking_calls").stats
        self.assertEqual([stats["pin_cache"][key] for key in ("first_uses", "pinned", "hit")], [1, 1, 14])
        self.assertEqual(stats["cached_bytes"], 15 * 2 << 20)

    def test_a_buffers_first_contents_move_from_a_pin(self):
        stats = self.run_case("buffers_created_as_copies", force=True).stats
        self.assertEqual(stats["cached_bytes"], 15 * 2 << 20)

    def test_the_statistics_say_why_memory_is_not_pinned(self):
        result = self.run_case("shared_memory")
        self.assertEqual(result.stats["pin_cache"]["shared_or_file"], 7)
        self.assertIn("its memory is not pinned, since it is a shared, file or read-only mapping", result.stderr)

    def test_the_last_line_says_why_staged_memory_is_not_pinned(self):
        forbidding = BUILD / "tests" / "programs" / "without_userfaultfd"
        result = self.accelerate(forbidding, self.program, "buffers_created_as_copies", force=True)
        self.assertRegex(result.stderr, r"accelerated [1-9].*: in most transfers .* watched; userfaultfd may be")
        self.assertNotIn("not pinned", self.run_case("buffers_created_as_copies", force=True).stderr)

    def test_the_last_line_says_what_to_try_if_nothing_gained(self):
        self.assertRegex(self.run_case("small_write_behind_a_read").stderr, r"accelerated 0 .*: gather small transfers")

    def test_the_setting_switches_the_cache_off(self):
        self.assertEqual(self.run_case("non_blocking_calls", CLFERRY_PIN_CACHE=0).stats["cached_bytes"], 0)

    def test_the_driver_gets_a_list_to_migrate_that_outlives_the_call(self):
        violations = ["a migration's list lies on the stack"] * 2
        self.execute(self.program, "migrations", STRICT_KEEPS_LISTS=1, violations=violations)
        self.run_case("migrations", STRICT_KEEPS_LISTS=1, violations=[])
        self.run_case("migrations", STRICT_KEEPS_LISTS=1, CLFERRY_PIN_CACHE=0, violations=[])

    def test_small_writes_are_deferred_where_nothing_can_tell(self):
        for case, count in {"small_writes_from_one_array": 200, "small_write_then_another_queue": 8,
                            "small_write_behind_a_read": 0, "small_write_to_host_memory": 0,
                            "small_write_from_svm": 0}.items():
            with self.subTest(case):
                self.assertEqual(self.run_case(case).stats["deferred_writes"], count)

    def test_larger_writes_are_deferred_only_through_pinned_memory(self):
        # Four of the five writes in each of 20 frames fit, once it has paid to pin the copies.
        self.assertIn(self.run_case("larger_writes_from_one_array").stats["deferred_writes"], range(4 * 10, 4 * 20))
        self.assertEqual(self.run_case("larger_writes_from_one_array", CLFERRY_PIN_CACHE=0).stats["deferred_writes"], 0)


class FreshArrays(GuestTest):
    program = BUILD / "tests" / "layer" / "run" / "run_pins"

    def test_each_frames_arrays_get_the_pages_of_the_last(self):
        uses = self.run_case("fresh_arrays_for_each_frame").stats["pin_cache"]
        self.assertEqual(uses["pinned"], 2, uses)
        self.assertGreaterEqual(uses["hit"], 4, uses)


class Stalls(GuestTest):
    def test_calls_return_while_the_device_is_held_up(self):
        for case in self.execute(self.program).stdout.split():
            with self.subTest(case):
                self.assertGreater(self.run_case(case, POCL_MAX_PTHREAD_COUNT=1).stats["accelerated_calls"], 0)


class Holders(GuestTest):
    def test_a_held_buffer_is_not_recycled(self):
        for case in "image_of_an_extension", "exported_handle":
            with self.subTest(case):
                self.execute(self.program, case, LSAN_OPTIONS="detect_leaks=0")  # PoCL leaks with a buffer's image
                self.run_case(case, force=True, LSAN_OPTIONS="detect_leaks=0")

    def test_other_lookups_leave_the_pool_on(self):
        stats = self.run_case("harmless_lookup", force=True, STRICT_MODEL="nvidia").stats
        self.assertGreater(stats["recycled_buffers"], 0)


class Signals(GuestTest):
    def test_no_lock_is_held_where_the_thread_can_stop(self):
        self.run_case("no_lock_is_held_where_the_thread_can_stop", force=True, CASE_KIB=1024)

    def test_the_layers_threads_take_no_signal(self):
        self.run_case("the_layers_threads_take_no_signal", force=True, CASE_KIB=1024)

    def test_exit_at_a_lock(self):
        for lock in range(1, 140, 9):
            with self.subTest(lock):
                self.assertIn("cleaned up", self.run_case("exit_at_a_lock", True, CASE_KIB=1024, CASE_LOCK=lock).stdout)

    def test_exit_inside_a_copy(self):
        for case in ("exit_inside_a_transfer", "exit_inside_a_creation_frees_its_source", "exit_on_another_thread",
                     "errx_on_another_thread"):
            with self.subTest(case):
                self.assertIn("cleaned up", self.run_case(case, force=True).stdout)

    def test_exit_inside_the_driver(self):
        self.assertIn("cleaned up", self.execute(self.program, "exit_inside_the_driver").stdout)
        self.assertIn("cleaned up", self.run_case("exit_inside_the_driver", force=True).stdout)

    def test_the_main_threads_end_is_no_exit(self):
        stats = self.run_case("the_main_thread_ends_first", force=True, CASE_KIB=1024).stats
        self.assertEqual(stats["passed_reasons"]["fork_or_exit"], 0)
        self.assertGreaterEqual(stats["accelerated_calls"], 2)

    def test_cancellation_waits_for_the_calls_end(self):
        self.run_case("cancellation_waits_for_the_calls_end", force=True, CASE_KIB=1024)


class Constructors(GuestTest):
    def test_no_call_waits_for_another_threads_constructor(self):
        plugin = self.program.with_name("libconstructor_plugin.so")
        for threads in itertools.product(["main", "other"], repeat=2):
            with self.subTest(threads):
                self.execute(self.program, plugin, *threads)
                pinned = self.accelerate(self.program, plugin, *threads, force=False).stats
                self.assertGreater(pinned["pin_cache"]["hit"], 0, pinned)
                staged = self.accelerate(self.program, plugin, *threads, CLFERRY_PIN_CACHE=0, CLFERRY_THREADS=2).stats
                self.assertGreater(staged["accelerated_calls"], 0, staged)


class Stacks(GuestTest):
    def test_the_layer_adds_little(self):
        bare = self.execute(self.program, "measured", STRICT_DEEP_COMMANDS=1).stdout.splitlines()
        for force in False, True:
            ours = self.run_case("measured", force, STRICT_DEEP_COMMANDS=1).stdout.splitlines()[1:]
            self.assertEqual(len(ours), len(bare))
            for before, after in zip(bare, ours):
                self.assertLess(int(after.split()[1]) - int(before.split()[1]), 3072, (before, after))

    def test_the_smallest_stack_is_enough(self):
        self.assertGreater(self.run_case("smallest", force=True).stats["accelerated_calls"], 20)


if __name__ == "__main__":
    unittest.main()
