"""The tests that a driver with some flaw cannot run. Each flaw is a case of flaws.c, and a * stands for any text."""

BY_FLAW = {
    "flush_returns_behind_a_user_event": """
        a_batch_with_a_ticket_returns_before_its_wait_list_ends a_picture_is_of_its_step_and_a_busy_one_is_skipped
        a_ticket_waits_for_the_queue_without_blocking_the_caller
        an_unordered_ticket_follows_its_wait_list_and_passes_the_queue a_failed_wait_list_stops_the_transfer
        source_filled_by_other_queue *_gate *gated* callback_releases_its_own_context
        random_program""",
    "threads_may_call_at_once": """
        threads_share_one_device_and_use_another_beside_it a_viewer_on_another_thread_gets_every_awaited_picture
        *thread* shared_queue_sees_whole_writes callback_*_during_a_transfer random_program heat stencil""",
    "callback_comes_for_an_ended_event": "event_describes_whole_transfer callback_owns_* callback_takes_*",
    "released_buffer_leaves_no_mapping": "buffer_released_while_mapped",
    "event_answers_in_its_callback": "callback_*",
    "finish_waits_for_flushed_commands": """
        *_gate random_program threads_share_one_device_and_use_another_beside_it *_other_threads_waiting_*
        shared_queue_sees_whole_writes""",
    "enqueue_returns_during_a_finish": """
        enqueue_returns_while_other_thread_waits_on_same_queue callback_*_during_a_transfer""",
}

# These take a driver from 5 s to several minutes, and run only with SLOW_TESTS=1.
SLOW = {
    "rusticl": "adopt heat image_pipeline",
    "oclgrind": """
        adopt image_pipeline round_trip legacy_call video tuning_leaves_the_data_and_its_winner_is_remembered""",
}

# What is known of each driver. Anything else that keeps a test from running on it fails the `left-out` test.
KNOWN_FLAWS = {
    "oclgrind": """
        flush_returns_behind_a_user_event threads_may_call_at_once callback_comes_for_an_ended_event
        released_buffer_leaves_no_mapping blocking_read_waits_on_a_shared_queue""",
    "rusticl": """
        queues_may_be_out_of_order enqueue_returns_during_a_finish finish_waits_for_flushed_commands
        unmap_may_follow_a_pending_map kernels_do_not_retain_their_arguments long_loops_run_to_their_end
        event_answers_in_its_callback image_of_a_buffer_is_read_from_its_origin""",
}

# Cases of programs/semantics that fail without clferry.
KNOWN_FAILURES = {
    "oclgrind": """
        out_of_order_marker_covers_all_transfers event_answers_queries_like_the_drivers_own
        image_created_from_padded_rows image_created_from_padded_slices refused_write_changes_nothing
        invalid_wait_lists_are_refused null_arguments_are_refused objects_of_another_context_are_refused
        bad_pitches_are_refused image_calls_refuse_a_buffer bad_creations_are_refused""",
    "rusticl": """
        event_describes_whole_transfer every_event_describes_its_transfer
        rectangle_and_image_events_describe_their_transfers profiling_times_fit_between_neighbours
        event_answers_queries_like_the_drivers_own event_survives_retain_and_release gated_event_is_pending
        source_is_a_map_that_has_yet_to_complete image_1d_buffer refused_write_changes_nothing
        bad_image_regions_are_refused image_calls_refuse_a_buffer""",
}
