"""What `clferry doctor` reports for each case of programs/habits, in each form of memory and manner of waiting.

A case has to give the findings that the table lists for it, at the lines that it marks, and no others."""

import re
import shlex
import unittest
from collections import defaultdict
from pathlib import Path

from launching import BUILD, IS_STRICT, LaunchTest, attached_late, only_if, violations_in

ROOT = Path(__file__).resolve().parents[2]
HABITS = BUILD / "tests/programs/habits/habits"
FORMS = ["buffer", "sub-buffer", "rectangle", "image", "svm"]
SKIPPED = 77

# For each id: the cases that give it as proven, as suspected or as either, and the look-alikes that must not give it.
TABLE = {
    "call-failed": dict(
        proven="""launches_without_an_argument ignores_size_of_argument uses_buffer_that_was_refused
            uses_program_that_did_not_build""",
        suspected="""ignores_size_of_group ignores_failed_write ignores_failed_read times_without_profiling
            reads_foreign_buffer""",
        silent="""halves_group_until_it_fits falls_back_to_other_kernel falls_back_to_host gives_up_after_failed_launch
            tries_both_sizes_of_argument probes_device checks_that_refused_write_changed_nothing""",
    ),
    "use-after-release": dict(
        proven="""replaces_argument_without_setting_it reads_released_array releases_array_twice
            waits_for_released_event releases_kernel_twice finishes_released_queue""",
        either="releases_argument_before_launch",
        silent="""releases_argument_after_launch gets_released_parent_from_sub_buffer
            asks_about_released_event_in_callback crashes_in_own_code crashes_in_a_call crashes_in_a_kernel""",
    ),
    "wrong-context": dict(proven="launches_on_foreign_buffer", silent="passes_data_to_other_context"),
    "missing-flush": dict(
        proven="waits_for_unflushed_queue finishes_queues_in_wrong_order",
        suspected="polls_unflushed_queue",
        silent="""flushes_just_before_waiting waits_for_events_of_both_queues flushes_by_releasing_queue
            hangs_on_user_event hangs_in_a_kernel""",
    ),
    "used-after-fork": dict(proven="forks_and_opens_context forks_and_uses_queue", silent="forks_and_execs"),
    "program-rebuilt": dict(
        proven="builds_every_round builds_in_new_context_every_round",
        silent="builds_variants builds_once_in_each_context",
    ),
    "sync-per-step": dict(
        suspected="reads_counter_every_step finishes_every_step resets_and_reads_flag_every_step",
        silent="reads_counter_seldom waits_for_step_before answers_each_request",
    ),
    "result-never-mapped": dict(
        suspected="reads_result_without_map never_maps_result_of_loose_kernel maps_one_of_two_results",
        silent="""maps_result reads_result_into_its_own_memory wraps_scratch wraps_intermediate gathers_loose_inputs
            times_kernel_on_loose_input resets_result_after_mapping_it shares_fine_grained_svm""",
    ),
    "kernel-on-mapped-buffer": dict(
        proven="kernel_writes_mapped_buffer kernel_reads_write_mapped_buffer kernel_reaches_mapped_svm_indirectly",
        suspected="kernel_uses_part_of_mapped_parent",
        silent="""kernel_reads_read_mapped_buffer loose_kernel_reads_read_mapped_buffer maps_sibling_of_argument
            maps_other_part_of_svm_arena holds_kernel_back_until_unmapped shares_fine_grained_svm""",
    ),
    "host-changed-in-flight": dict(
        proven="reuses_source_too_early changes_source_from_afar clears_destination_too_early",
        either="refills_one_row_for_each_write",
        silent="""polls_before_reusing_source awaits_callback_before_reusing_source takes_turns_with_two_sources
            awaits_later_command_before_reusing_source reads_result_over_source writes_from_pending_read
            writes_from_pending_map changes_padding_of_source reads_twice_into_one_destination""",
    ),
    "host-changed-unmapped": dict(
        proven="changes_one_wrapped_byte_without_map",
        suspected="refills_after_unmapping_result fills_svm_without_ever_mapping",
        silent="""changes_wrapped_memory_in_every_right_way announces_change_with_a_write
            reuses_wrapped_memory_after_last_launch""",
    ),
    "host-overrun": dict(
        proven="sends_more_than_its_block creates_from_short_block",
        silent="fills_block_after_growing_it omits_padding_after_last_row",
    ),
    "overlapping-host-pointers": dict(
        proven="wraps_input_and_output_on_one_array",
        silent="wraps_neighbours wraps_tiles_side_by_side wraps_again_while_old_object_lingers wraps_one_input_twice",
    ),
    "uninitialised-read": dict(
        suspected="""launches_on_blank_input computes_input_after_first_step fetches_wrong_array
            launches_on_blank_sibling launches_on_copy_of_blank_array""",
        silent="fills_inputs_in_every_way warms_up_before_input_arrives uses_written_half",
    ),
    "freed-in-flight": dict(
        proven="""frees_source_too_early unmaps_destination_too_early frees_svm_too_early frees_svm_under_unmap
            frees_svm_through_other_queue""",
        suspected="unmaps_wrapped_memory_too_early",
        silent="""frees_source_after_wait_elsewhere frees_source_in_callback frees_neighbour_of_source
            frees_wrapped_memory_in_destructor frees_svm_through_queue""",
    ),
    "unordered-access": dict(
        proven="races_two_queues launches_before_upload_ends writes_halves_that_share_a_row races_two_threads",
        suspected="races_two_kernels",
        silent="""orders_two_queues orders_through_marker_and_barrier orders_by_polling orders_through_user_event
            orders_through_callback moves_disjoint_halves writes_disjoint_columns computes_disjoint_halves
            uploads_next_band_during_kernel shares_loose_input""",
    ),
    "misaligned-sub-buffer": dict(proven="cuts_at_odd_origin", silent="cuts_odd_size_at_least_alignment"),
    "access-flags-contradicted": dict(
        proven="host_reads_what_it_may_not host_writes_image_that_it_may_not writes_through_mapping_for_reading",
        suspected="kernel_reads_write_only_object kernel_writes_read_only_object",
        silent="""host_ignores_kernel_flags copies_past_host_flags read_only_input_lacks_const
            reads_into_mapping_for_reading""",
    ),
    "leak": dict(
        proven="never_releases_events never_releases_kernels never_releases_arrays never_unmaps",
        suspected="""never_releases_arrays_of_any_size never_releases_arrays_of_an_inner_loop
            releases_arrays_while_mapped""",
        silent="""keeps_tables_until_exit releases_events_in_batches collects_events_until_exit
            caches_an_array_for_each_size caches_tiles_and_comes_back caches_tiles_and_stays_with_the_last
            unmaps_all_at_the_end keeps_each_row_mapped_until_exit""",
    ),
    "pageable-transfer": dict(
        proven="transfers_from_malloc",
        silent="keeps_staging_mapped transfers_little transfers_once maps_with_invalidate",
    ),
    "hidden-copy": dict(
        proven="computes_on_wrapped_memory computes_on_allocated_host_memory",
        silent="""keeps_staging_mapped stages_through_host_buffer transfers_from_malloc maps_plain_arrays
            fills_resident_array_through_map""",
    ),
    "avoidable-copy": dict(
        proven="transfers_from_malloc keeps_staging_mapped",
        silent="transfers_little transfers_once maps_with_invalidate",
    ),
    "misaligned-host-pointer": dict(
        proven="wraps_misaligned_pointer wraps_odd_size",
        silent="copies_from_misaligned_pointer wraps_small_misaligned_table computes_on_wrapped_memory",
    ),
    "map-without-invalidate": dict(
        suspected="maps_without_invalidate",
        silent="""maps_with_invalidate maps_to_change_all_but_a_halo maps_to_read_and_change shares_fine_grained_svm
            fills_large_mapping""",
    ),
    "buffer-churn": dict(
        proven="creates_buffers_every_call creates_buffers_of_varying_size",
        silent="""doubles_its_buffer walks_down_image_pyramid creates_pool_once cuts_views_every_call
            wraps_each_callers_array""",
    ),
    "redundant-upload": dict(
        proven="""uploads_unchanged_table uploads_what_it_created_with uploads_unchanged_array_on_threads
            uploads_unchanged_huge_table""",
        suspected="uploads_unchanged_table_for_loose_kernel",
        silent="""restores_overwritten_buffer restores_after_other_commands changes_one_byte_between_uploads
            uploads_one_table_to_many_places resets_to_zero creates_buffers_every_call keeps_staging_mapped
            restores_scratch_of_loose_kernel changes_one_byte_of_huge_table writes_face_of_grid""",
    ),
    "round-trip": dict(
        proven="passes_data_through_host creates_next_input_from_result passes_huge_result_through_host",
        suspected="passes_data_through_two_host_arrays",
        silent="""changes_result_before_upload reads_back_to_verify resets_to_zero passes_data_to_other_context
            keeps_staging_mapped changes_one_byte_of_huge_result""",
    ),
    "copy-back": dict(
        proven="copies_output_to_input",
        suspected="copies_back_for_loose_kernel",
        silent="copies_back_inside_a_halo swaps_and_keeps_snapshots keeps_previous_state_to_compare",
    ),
    "small-transfers": dict(
        proven="uploads_row_by_row downloads_two_arrays_row_by_row",
        silent="uploads_a_row_for_each_launch polls_two_places uploads_a_few_halo_rows",
    ),
    "untouched-destination": dict(
        proven="reads_into_new_array_every_call",
        silent="reads_into_one_array reads_bands_that_overlap_by_a_halo reads_once_in_each_phase",
    ),
    "unqualified-input": dict(
        proven="input_lacks_restrict read_only_input_lacks_const",
        silent="later_runs_kernel_in_place qualifies_input shares_loose_input",
    ),
}

# The `zero_copy` of the devices on which these fire. There, cases that they do not list may give them too.
DEPENDS_ON_DEVICE = {"pageable-transfer": False, "hidden-copy": False, "avoidable-copy": True}

EXPECTED = defaultdict(dict)
for id_, verdicts in TABLE.items():
    for verdict, names in verdicts.items():
        for name in names.split():
            EXPECTED[name][id_] = verdict


def cases_with(*verdicts, ids=TABLE):
    return [case for case, wanted in EXPECTED.items() if any(wanted.get(id_) in verdicts for id_ in ids)]


FIRING = cases_with("proven", "suspected", "either")

# What the report says of these ends: its kind, the call that never returned, and a part of the culprit.
ENDINGS = {
    "crashes_in_own_code": ("crash", None, "own code"),
    "crashes_in_a_call": ("crash", "clSetKernelArg", "address of a cl_mem"),
    "crashes_in_a_kernel": ("crash", ..., "kernel stray"),
    "hangs_on_user_event": ("hang", "clFinish", "user event"),
    "hangs_in_a_kernel": ("hang", "clEnqueueReadBuffer", "kernel spin"),
    "forks_and_uses_queue": ("unfinished", "clFinish", "used-after-fork"),
}

# These may take their process down, and the strict driver would hang or abort where PoCL goes on.
FATAL = cases_with("proven", "either", ids=["use-after-release"])
LENIENT_ONLY = cases_with("proven", "suspected", ids=["missing-flush", "wrong-context", "used-after-fork"])
LENIENT_ONLY += ["reads_foreign_buffer"]
UNSAFE = FATAL + LENIENT_ONLY + list(ENDINGS)

SUSPECTED = [case for case in cases_with("suspected") if case not in UNSAFE]

# A leak is judged over a process, and the thresholds of a single transfer over a run.
NEED_OWN_PROCESS = cases_with("proven", "suspected", "either", "silent", ids=["leak"])
NEED_OWN_RUN = ["transfers_once", "fills_large_mapping", "writes_face_of_grid"]
# These use up the recorder's budget for hashing. Once a kernel reaches SVM indirectly, other SVM is not judged.
HUGE = [case for case in EXPECTED if "_huge_" in case]
INDIRECT = ["kernel_reaches_mapped_svm_indirectly"]
SOCIABLE = [case for case in EXPECTED if case not in NEED_OWN_PROCESS + NEED_OWN_RUN + HUGE + INDIRECT + UNSAFE]


def case_of(site):
    functions = (re.sub("_thread$", "", frame["function"] or "") for frame in site["stack"])
    return next((function for function in functions if function in EXPECTED), None)


def marks_at(site):
    mark = re.search(r"/\* (.*) \*/$", Path(site["file"]).read_text().splitlines()[site["line"] - 1])
    return mark[1].split(", ") if mark else []


class Findings(LaunchTest):
    def diagnose(self, processes, form, manner):
        """Runs each list of cases in a process. Returns the report and the cases that ran."""
        excuses = ["true" if cases[0] in FATAL else f"[ $? = {SKIPPED} ]" for cases in processes]
        script = " && ".join(
            f"{{ {shlex.join([str(HABITS), *cases])} || {excuse}; }}" for cases, excuse in zip(processes, excuses)
        )
        # The cases make mistakes on purpose, and the recorder must neither add nor hide one.
        variables = {"CASE_FORM": form, "CASE_MANNER": manner}
        bare = violations_in(self.execute("sh", "-c", script, violations=None, **variables)) if IS_STRICT else []
        result = self.examine("--", "sh", "-c", script, violations=bare, **variables)
        if lack := re.search(r"skipped: (no SVM|no images|no out-of-order queues)", result.stdout):
            self.skipTest(lack[1])
        skipped = re.findall(r"^skipped: .* \((\w+)\)$", result.stdout, re.MULTILINE)
        ran = [case for cases in processes for case in cases if case not in skipped]
        self.assertTrue(ran, result.stdout)
        return result.report, ran

    def check(self, processes, form="buffer", manner="blocking"):
        report, cases = self.diagnose(processes, form, manner)
        zero_copy = report["devices"][0]["zero_copy"]
        self.assertFalse(IS_STRICT and zero_copy)
        problems = []
        found = set()
        for finding in report["findings"]:
            id_ = finding["id"]
            applies = DEPENDS_ON_DEVICE.get(id_, zero_copy) == zero_copy
            for site in finding["sites"]:
                case = case_of(site)
                verdict = EXPECTED.get(case, {}).get(id_)
                found.add((case, id_))
                if id_ in DEPENDS_ON_DEVICE and applies and not verdict:
                    continue
                if not applies or verdict in (None, "silent"):
                    problems.append(f"{case}: false {id_} at line {site['line']} {site['detail']}")
                elif id_ not in marks_at(site):
                    problems.append(f"{case}: {id_} at unmarked line {site['line']} of {site['file']}")
            advice = finding["summary"] + finding["fix"]
            if form == "image" and "buffer" in advice.lower() and "mage" not in advice:
                problems.append(f"{id_} speaks of buffers only")
            # A finding is proven if one of its sites is.
            verdicts = {EXPECTED.get(case_of(site), {}).get(id_) for site in finding["sites"]}
            wanted = "proven" if "proven" in verdicts else "suspected" if verdicts == {"suspected"} else None
            if wanted not in (None, finding["confidence"]):
                problems.append(f"{id_} is not {wanted}")
        for case in cases:
            for id_, verdict in EXPECTED[case].items():
                applies = DEPENDS_ON_DEVICE.get(id_, zero_copy) == zero_copy
                if applies and verdict != "silent" and (case, id_) not in found:
                    problems.append(f"{case}: no {id_}")
        if problems:
            self.fail("\n" + "\n".join(problems))
        return report

    def test_every_form_and_manner(self):
        for form in FORMS:
            for manner in "blocking", "events", "out-of-order":
                with self.subTest(form=form, manner=manner):
                    self.check([SOCIABLE], form, manner)

    def test_suspicions_are_not_called_proven(self):
        self.check([[case for case in SUSPECTED if case not in NEED_OWN_PROCESS]])
        self.check([[case] for case in SUSPECTED if case in NEED_OWN_PROCESS])

    def test_leaks(self):
        self.check([[case] for case in NEED_OWN_PROCESS])
        for form in "sub-buffer", "image", "svm":
            with self.subTest(form=form):
                self.check([["never_releases_arrays"], ["never_unmaps"]], form)

    @only_if(not IS_STRICT)
    def test_released_objects(self):
        for form in FORMS:
            with self.subTest(form=form):
                self.check([[case] for case in FATAL], form)

    @only_if(not IS_STRICT)
    def test_what_a_lenient_driver_forgives(self):
        for case in LENIENT_ONLY:
            with self.subTest(case):
                self.check([[case]])

    @only_if(not IS_STRICT)
    def test_crashes_and_hangs(self):
        for case, (kind, unfinished, culprit) in ENDINGS.items():
            with self.subTest(case):
                trace = self.folder / "trace"
                result = self.examine("--save", trace, HABITS, case, status=None)
                end = result.report["abnormal_end"]
                last = end["last_calls"][-1]
                self.assertEqual(end["kind"], kind)
                if unfinished is not ...:
                    self.assertEqual(None if last["returned"] else last["call"], unfinished)
                self.assertIn(culprit, end["culprit"])
                if case != "crashes_in_own_code":
                    self.assertIn("culprit", marks_at(end["culprit_site"]))
                text = " ".join(result.stderr.split())
                for part in end["summary"], last["call"], end["culprit"]:
                    self.assertIn(part, text)
                self.assertNotRegex(text, "No findings|not the problem")
                loaded = self.examine("--fail-on", "error", "--load", trace, status=1)
                self.assertEqual(loaded.report["abnormal_end"], end)

    @only_if(IS_STRICT)
    def test_hang_for_lack_of_a_flush(self):
        report = self.examine(HABITS, "waits_for_unflushed_queue", status=None, violations=None, CASE_SECONDS=3).report
        self.assertIn("missing-flush", [finding["id"] for finding in report["findings"]])

    def test_causes_are_in_words(self):
        cases = "launches_without_an_argument", "ignores_size_of_argument"
        report = self.examine(HABITS, *cases, violations=None).report
        details = [site["detail"] for site in report["findings"][0]["sites"]]
        self.assertRegex(details[0], r"for add returned CL_INVALID_KERNEL_ARGS \(-52\): argument 2 has not been set")
        self.assertRegex(details[1], "for argument 2 of add returned CL_INVALID_ARG_SIZE .* the argument's type")
        self.assertIsNone(report["abnormal_end"])

    def test_indirect_svm(self):
        self.check([INDIRECT], "svm")

    def test_samples_are_confirmed_by_few_full_hashes(self):
        for manner in "blocking", "events":
            with self.subTest(manner=manner):
                report = self.check([HUGE], manner=manner)
                # Every repeat counts, though most were only sampled.
                counts = {finding["id"]: finding["count"] for finding in report["findings"]}
                self.assertEqual((counts["redundant-upload"], counts["round-trip"]), (11, 11))
                # The cases move 576 MiB. The budget is a burst and a byte in 20 ns, for which a source is hashed
                # again before its wait, and four pairs to confirm.
                time = report["time"]
                budget = (32 << 20) + time["wall_seconds"] / 20e-9
                self.assertLessEqual(time["hashed_bytes"], 2 * budget + (64 << 20))

    def test_narrow_rows_are_only_sampled(self):
        self.assertEqual(self.check([["writes_face_of_grid"]])["time"]["hashed_bytes"], 0)

    def test_mapping_is_not_copied(self):
        runs = self.execute(HABITS, "fills_large_mapping"), self.examine("--", HABITS, "fills_large_mapping")
        bare, recorded = (int(re.search(r"peak (\d+) KiB", run.stdout)[1]) for run in runs)
        self.assertLess(recorded, bare + (64 << 10))  # half of the mapping

    def test_thresholds_of_a_run(self):
        for case in NEED_OWN_RUN:
            self.check([[case]])

    @only_if(IS_STRICT)
    def test_look_alikes_are_correct(self):
        # That driver judges a launch when it is enqueued, and the specification when it begins.
        left_out = FIRING + ["holds_kernel_back_until_unmapped"]
        self.execute(HABITS, *(case for case in SOCIABLE if case not in left_out))

    def test_table_has_every_case(self):
        self.assertCountEqual(self.execute(HABITS).stdout.split(), EXPECTED)

    def test_rules_page_and_table_agree(self):
        sources = "".join(path.read_text() for path in (ROOT / "src/doctor/rules").glob("*.c"))
        rules = re.findall(r'\.id = "(.*)",\s*\.severity = FY_(\w+)', sources)
        page = (ROOT / "docs/findings.md").read_text()
        errors, waste = page.split("\n## Errors\n")[1].split("\n## Waste\n")
        entry = re.compile(r"^### (\S+)\n[^#]*// wrong[^#]*// right", re.MULTILINE)
        entries = [(id_, "ERROR") for id_ in entry.findall(errors)] + [(id_, "WASTE") for id_ in entry.findall(waste)]
        self.assertCountEqual(entries, rules)
        self.assertCountEqual(re.findall(r"^### (.*)", page, re.MULTILINE), dict(rules).keys())
        self.assertCountEqual(TABLE, dict(rules).keys())
        for id_ in TABLE:
            self.assertTrue(cases_with("proven", "suspected", "either", ids=[id_]), f"{id_} has no firing case")
            self.assertTrue(cases_with("silent", ids=[id_]), f"{id_} has no look-alike")


class Late(LaunchTest):
    def test_a_recorder_that_joins_late_invents_nothing(self):
        script = " && ".join(f"{{ '{HABITS}' {case} || [ $? = {SKIPPED} ]; }}" for case in SOCIABLE)
        report = self.examine("--no-preload", "--", *attached_late(1, record=True), "sh", "-c", script,
                              violations=None).report
        found = {(case_of(site), finding["id"]) for finding in report["findings"] for site in finding["sites"]}
        wanted = {(case, id_) for case in SOCIABLE for id_, verdict in EXPECTED[case].items() if verdict != "silent"}
        # It sees no call of free, only the changes that follow one.
        allowed = wanted | {(case, "host-changed-in-flight") for case, id_ in wanted if id_ == "freed-in-flight"}
        self.assertEqual({pair for pair in found - allowed if pair[1] not in DEPENDS_ON_DEVICE}, set())
        # The other cases have made their mistake by then.
        self.assertGreater(len(found & wanted), 20)
        self.assertRegex(" ".join(report["notes"]), "older than the recording")


if __name__ == "__main__":
    unittest.main()
