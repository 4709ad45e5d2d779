/* Every constant that trades one cost against another, with its reason. None bears on correctness, and the profile
 * overrides those that `clferry probe` can measure. Unless a reason names a machine, it was seen on an NVIDIA H200. */
#pragma once

#include "base/base.h"

/* ---- Defaults of the profile ---- */

/* `clferry probe` replaces these by measurements. */
#define FY_DEFAULT_SVM_MAX_BYTES (1 * MiB)       /* a cautious guess, since coherent memory can slow a GPU */
#define FY_DEFAULT_HOST_IN_MIN_BYTES (256 * KiB) /* below it, a map costs more than an upload */
#define FY_DEFAULT_STAGE_MIN_BYTES (1 * MiB)     /* below it, the driver is done before sleeping threads wake */
#define FY_DEFAULT_MAP_COPY_MIN_BYTES (16 * MiB) /* below it, the driver's copy leaves the data in cache (PoCL) */
#define FY_DEFAULT_COPY_THREADS ((size_t)16)     /* keep up with PCIe 5 x16 in both directions at once */

/* A writer needs one fsync, so this lets a few hundred take their turn, and a stopped process hangs nobody. */
#define FY_PROFILE_LOCK_SECONDS 10.0

/* ---- Queues ---- */

/* Beside a wait this long, the slower way that a stalled queue leads to costs nothing. */
#define FY_STALL_SECONDS 1.0

/* Polling spins this long, and then sleeps for a hundredth of the time that it has waited. */
#define FY_POLL_SPIN_SECONDS 2e-3

/* How long exit waits for each piece of background work, which may be behind an event that is never set. */
#define FY_EXIT_WAIT_SECONDS 2.0

/* ---- Memory ---- */

/* Pinning costs a millisecond however little is pinned, so small allocations share a slab. */
#define FY_SLAB_BYTES (1 * MiB)
#define FY_SMALLEST_CELL_BYTES ((size_t)256)

/* Larger allocations are rounded up to one of these sizes, so that the pool finds matches. */
enum { FY_BLOCK_SIZES_PER_DOUBLING = 8 };

/* The default pool holds a few large round trips' worth, and leaves most memory to the program. */
#define FY_LARGEST_DEFAULT_POOL_BYTES (2 * GiB)
enum { FY_MEMORY_PER_POOL = 8, FY_POOL_BLOCKS = 256 };

/* A driver that has not let go of lent memory by then is holding it for the program. */
#define FY_LENT_RELEASE_SECONDS 1.0

/* ---- The pin cache ---- */

/* Below this the driver copies pageable memory as fast as it moves pinned memory. */
#define FY_SMALLEST_CACHED_PIN_BYTES (64 * KiB)

/* Pinning and releasing cost 0.3 ms however little is pinned, which this many pageable bytes lose. A range is pinned at
 * its second use, or once it has moved this much if that is later. */
#define FY_PIN_PAYBACK_BYTES (2 * MiB)

/* From this size, pinning, moving and releasing together beat the driver's own copy. */
#define FY_PIN_AT_ONCE_BYTES (16 * MiB)

/* Uses of a range that pass after a pin has failed or has not paid. */
enum { FY_PIN_LEAST_BACKOFF = 4, FY_PIN_MOST_BACKOFF = 1024 };

/* Pinned pages cannot be swapped or moved, so by default most of the machine's memory stays free of pins. The counts
 * bound the cache's scans and its table. */
enum { FY_MEMORY_PER_PIN_CACHE = 4, FY_MOST_PINS = 1024, FY_PIN_HISTORY_ENTRIES = 2048 };

/* A release that takes this much longer than its pin has saved has waited for kernels. Pinning at first use then pauses
 * for long enough to keep the cost to 3%. */
#define FY_PIN_STALL_SECONDS 2e-3
enum { FY_PAUSE_PER_STALL = 32 };

/* With fewer threads, a first transfer through the ring is no faster than pinning for it. */
enum { FY_THREADS_THAT_BEAT_A_PIN = 4 };

/* ---- Copy workers ---- */

/* A piece begins with nothing prefetched, which calls for long ones. The last of a task leaves the other threads idle,
 * which calls for two to each thread. Only a very long task has pieces beyond the usual size. */
#define FY_SMALLEST_PIECE_BYTES (32 * KiB)
#define FY_USUAL_PIECE_BYTES (128 * KiB)
enum { FY_FEWEST_PIECES_A_TASK = 32, FY_MOST_PIECES_A_TASK = 128 };

/* A sleeping worker needs about 100 us to start, in which the caller copies this much alone. */
#define FY_BYTES_PER_WORKER (256 * KiB)

/* A worker with nothing to copy spins this long before it sleeps, since waking it costs more than copying a chunk.
 * After a transfer it does so only if one of the last few followed another within that time. */
#define FY_LINGER_SECONDS 200e-6
enum { FY_REMEMBERED_GAPS = 4 };

/* A spinning worker yields this often: the thread that would post work may be waiting for its CPU. */
enum { FY_SPINS_PER_YIELD = 128 };

/* A worker that has a core ends its piece within this time, plus that for faulting in its pages. One that does not has
 * stalled, and the caller sleeps in short steps to leave it a core. */
#define FY_PIECE_SECONDS 200e-6
#define FY_FAULTED_BYTES_A_SECOND 0.5e9
#define FY_STALL_SLEEP_SECONDS 20e-6

/* Counting idle CPUs takes some 10 us. */
#define FY_RECOUNT_SECONDS 10e-3

/* The count includes tasks of low priority and on others' CPUs, so workers are tried anyway after this long. */
#define FY_BUSY_TRIAL_SECONDS 1.0

/* One thread's copy, which is the driver's too; and the share by which a caller without help is slower than that. */
#define FY_THREAD_BYTES_A_SECOND 8e9
#define FY_LONE_COPY_LOSS 0.25

/* What workers have saved pays for a rare stall, but not for long once the machine is busy. Past the tolerated loss
 * they pause for so many times the loss, which keeps it at 2%. A longer stall was a stopped process. */
#define FY_MOST_SAVED_SECONDS 10e-3
#define FY_TOLERATED_LOSS_SECONDS 1e-3
#define FY_PAUSE_PER_LOSS 50
#define FY_LONGEST_PAUSE_SECONDS 5.0

/* ---- The staging ring ---- */

/* Pinning costs up to 1 ms a MiB, so a ring doubles only after moving FY_RING_PAYBACK times its next size. */
#define FY_SMALLEST_RING_BYTES (4 * MiB)
#define FY_LARGEST_RING_BYTES (32 * MiB)
enum { FY_RING_PAYBACK = 8 };

/* A refusal to pin empties the pool, so it must not come with every transfer. */
enum { FY_TRANSFERS_BETWEEN_TRIES = 32, FY_BOUNCES_BETWEEN_TRIES = 256 };

/* Each chunk leaves the bus idle for about 4 us, in which it could move 200 KiB. */
#define FY_CHUNK_STEP_BYTES (512 * KiB)
#define FY_SMALLEST_CHUNK_BYTES (1 * MiB)
enum { FY_CHUNKS_A_TRANSFER = 8, FY_FEWEST_SLOTS = 8, FY_MOST_SLOTS = 16 };

/* Waking the workers keeps the caller busy for up to 50 us, so a download first gives the bus this much to do. */
#define FY_HEAD_START_BYTES (4 * MiB)

/* These fill PCIe 5 x16 unless the host is busy or the pages are new. The others sleep on until the bus has to wait for
 * the workers, with enough left to pay for waking them. */
#define FY_FIRST_THREADS ((size_t)8)
#define FY_SMALLEST_REST_FOR_ALL_THREADS_BYTES (4 * MiB)

/* A download that fits the ring is over before more could wake. At 8 MiB these gain a slower Xeon 7%. */
#define FY_THREADS_OF_A_SHORT_DOWNLOAD ((size_t)12)

/* An upload through a ring that stays in the shared cache is a tenth faster on a Xeon than a streamed one, whose bytes
 * cross DRAM three times. A larger ring falls out of the cache, and more slots mean more chunks. */
#define FY_SMALLEST_CACHED_UPLOAD_BYTES (32 * MiB)
#define FY_CACHED_RING_BYTES (12 * MiB)
enum { FY_CACHED_SLOTS = 4, FY_FEWEST_CACHING_THREADS = 12 };

/* Up to this size the device has to take each line of a download's ring back from a core, unless the core yields it. */
#define FY_CORE_CACHED_RING_BYTES (16 * MiB)

/* ---- Transfers and tickets ---- */

/* Up to this size NVIDIA's non-blocking write copies pageable memory at once. Past it, it is some 30 us slower than the
 * blocking one. */
#define FY_LARGEST_QUEUED_BYTES (64 * KiB)

/* Between these sizes a copy through pinned memory, on the caller's thread, takes a quarter to a third off a round
 * trip. Below, the gain would not repay the pinning; above, threads are faster. */
#define FY_SMALLEST_BOUNCE_BYTES (32 * KiB)
#define FY_LARGEST_BOUNCE_BYTES (1 * MiB)

/* A smaller pool would not keep the bounce buffers, and each call would pin anew. */
#define FY_BOUNCE_POOL_BYTES (8 * MiB)

/* Handles that are kept for the driver to read late. They are heap addresses, which recur, so few programs have this
 * many. */
enum { FY_LASTING_HANDLES = 1 << 16, FY_LASTING_HANDLE_PROBES = 64 };

/* A smaller transfer is over sooner than the marker that would let it run on another queue. */
#define FY_SMALLEST_OVERLAP_BYTES (64 * KiB)

/* Beside an upload, a download is up to a seventh slower unless it starts a cache line, which a large malloc never
 * does. A command of its own for the bytes before the first line pays from this size. */
#define FY_SMALLEST_ALIGNED_DOWNLOAD_BYTES (4 * MiB)

/* A blocking read that has the bus to itself loses up to 5% that way. One of an image loses 10% at 32 MiB, a quarter at
 * 256 MiB and nothing at 8. The second command takes up to 10 us. */
#define FY_SMALLEST_ALIGNED_READ_BYTES (24 * MiB)

/* A queue costs 0.4 ms, so enough exclusive lanes are kept for a deep pipeline. */
enum { FY_MOST_IDLE_LANES = 16 };

/* Checking that a destination is writable takes system calls. Even pinned memory needs 40 us for this much. */
#define FY_SMALLEST_CHECKED_BYTES (2 * MiB)

/* A copy between contexts goes in this many chunks, within these sizes. The first read and the last write overlap with
 * nothing, and each chunk costs both devices some 15 us of calls. Three slots let either side run a chunk ahead. */
enum { FY_CHUNKS_PER_COPY = 16, FY_COPY_SLOTS = 3 };
#define FY_COPY_CHUNK_MIN_BYTES (1 * MiB)
#define FY_COPY_CHUNK_MAX_BYTES (8 * MiB)

/* ---- Buffers ---- */

/* From this size an upload gets an event and a flush, 6 us together: it starts at once, and the host can have its
 * memory back while kernels still run. */
#define FY_TRACKED_UPLOAD_BYTES (1 * MiB)

/* Less adopted memory moves too fast for pinning, which costs a millisecond, ever to pay. */
#define FY_ADOPTED_PIN_MIN_BYTES (64 * KiB)

/* Pinning in place costs about what this many unpinned transfers lose. Waiting until they have happened is never more
 * than twice as slow as knowing the future. */
enum { FY_TRANSFERS_BEFORE_PINNING = 4 };

/* Once this many `host` buffers could not be pooled, new ones are `pinned`: creating a `host` buffer costs as much as
 * thirty transfers, while the pinned side of a mirror always returns to the pool. */
enum { FY_MOST_DROPPED_HOST_BUFFERS = 4 };

/* The wait for a dma-buf's fence. Linux resets a GPU whose fence takes longer. */
enum { FY_FENCE_SECONDS = 10 };

/* A thread that has yet to make its first call cannot be told from one that does not exist. So a snapshot reports a
 * deadlock only after this many seconds in a row, in each of which the process has used less CPU time than this. */
enum { FY_DEADLOCK_SECONDS = 3 };
#define FY_IDLE_CPU_SECONDS 0.005

/* ---- Flows ---- */

/* Band sizes count all arrays together. The first band's upload and the last one's download overlap with nothing, which
 * calls for many bands; each costs some 30 us of driver calls, which calls for large ones. */
enum { FY_BANDS_PER_RUN = 8 };
#define FY_BAND_MIN_BYTES (4 * MiB)
#define FY_BAND_MAX_BYTES (16 * MiB)
#define FY_CPU_BAND_MAX_BYTES (8 * MiB) /* a band that the CPU fills or reads should stay in its cache */

/* Up to this size, two copies by the caller and a kernel that works across the bus take half the time of an upload and
 * a download. Every such array gets a buffer of this size, so that the pool always has a match. */
#define FY_SMALL_ARRAY_BYTES (64 * KiB)

/* A band is at least this many times its halos, which are moved and computed twice. */
enum { FY_ROWS_PER_HALO_ROW = 8 };

/* A band may grow this many times so that each starts aligned, and kernels can use it in place. */
enum { FY_BAND_GROWTH_FOR_ALIGNMENT = 16 };

/* Bands in flight: upload, kernel, download and one to spare. Each CPU stage and direction of copying adds one. */
enum { FY_DEVICE_DEPTH = 4 };

/* With several devices, all but the best-ranked join a run only after this long. A shorter one would be over before
 * they had set up. */
#define FY_JOIN_SECONDS 0.0005

/* The smallest band is about this part of the rows. A device's first band is one such, so even a device that is a
 * thousand times slower than the others has finished it in time. */
enum { FY_UNITS_PER_RUN = 2048 };

/* Until it has been timed, the best-ranked of unlike devices takes this part of an equal share. It may then be 30 times
 * slower than another, as a small GPU is with doubles, and still end in time. */
enum { FY_UNTIMED_SHARE_PARTS = 16 };

/* A device's band is at most this many times the largest that it has been timed on. */
enum { FY_BAND_GROWTH = 4 };

/* Bands shrink towards the end, but not below this, where their driver calls would show. */
#define FY_SHORTEST_BAND_SECONDS 0.0003

/* Each band counts this much as the next in a device's rate, so that the rate follows a change of load. */
#define FY_RATE_DECAY 0.6

/* A device that has left the work to faster ones looks again after this long, in case they have stalled. */
#define FY_RECONSIDER_SECONDS 0.001

/* The first device of a set remembers this many flows. A new one is tried on one device at once if that can lose
 * only this much. Further trials of the slower way keep to FY_PAUSE_PER_LOSS. */
enum { FY_SHARE_RECORDS = 32 };
#define FY_FREE_TRIAL_SECONDS 10e-3

/* The second run may still have compiled kernels, so sharing, or a device, gets its first new trial this much sooner.
 */
enum { FY_FIRST_PAUSE_PER_LOSS = 6 };

/* A run loses little by leaving out a device that did no more than this part of the rows. */
enum { FY_NEGLIGIBLE_SHARE_PARTS = 64 };

/* A device that is too slow for a stream gets an item again after this many times what its last took: 2% of the time.
 */
enum { FY_ITEM_TIMES_PER_RETRY = 50 };

/* ferry_tune tries each strategy with these band sizes, of which 0 is the flow's own choice. It takes the median of
 * this many runs. */
#define FY_TUNE_BAND_SIZES 0, 1 * MiB, 4 * MiB, 16 * MiB, 64 * MiB
enum { FY_TUNE_RUNS = 3 };

/* ---- Measuring ---- */

/* Runs this short are timed in bursts, so that most of them find their own data in the caches. */
#define FY_SHORT_RUN_SECONDS 1e-3
#define FY_BURST_RUNS 4

/* While buffers fit a cache, where their pages lie changes a round trip by up to a quarter, so several are timed. */
#define FY_PLACEMENT_MATTERS_BYTES (8 * MiB)
#define FY_TIMED_ALLOCATIONS 5

/* Longer than copy workers spin and than they take to wake. Before a timed transfer they go to sleep in it, as during
 * a program's own work. No smaller transfer wakes one. */
#define FY_WORKERS_SETTLE_SECONDS 500e-6
#define FY_WORKERS_SETTLE_MIN_BYTES (256 * KiB)

/* The fields of an fy_repeats: steadier medians against the user's time. */
#define FY_BENCH_REPEATS .seconds = 0.7, .least = 11, .most = 1024
#define FY_QUICK_BENCH_REPEATS .seconds = 0.05, .least = 3, .most = 101
#define FY_TUNING_REPEATS .seconds = 0.06, .least = 5, .most = 101
#define FY_DRIFT_REPEATS .seconds = 0.2, .least = 5, .most = 101
#define FY_DRIFT_SLOW_TRIP_SECONDS 0.1 /* from which one run has to do */

/* The devices scenario lengthens its kernel until the fastest device takes this many times as long as with none. A
 * device that would take more than that many times the fastest's time is timed on a part of the rows. */
enum { FY_BENCH_KERNEL_BOUND = 5, FY_BENCH_SLOWEST_WHOLE = 4 };
#define FY_BENCH_WAKING_SHOWS_SECONDS 10e-3 /* a shorter run follows an untimed one */

#define FY_BENCH_IDLE_SECONDS 0.2   /* long enough to show a thread that keeps spinning */
#define FY_BENCH_CALLS_TO_PIN 5     /* untimed, since adopted memory is pinned only once it has moved often enough */
#define FY_BENCH_CALLS_TO_SHARE 4   /* untimed, in which a flow tries both sharing and one device */
#define FY_BENCH_BUFFERS_AT_ONCE 24 /* the most that a scenario holds; default sizes must leave room for them */

/* Untimed runs before steady ones: the pin cache takes an array that has been used twice and has moved 2 MiB. */
static inline size_t fy_runs_until_pinned(size_t bytes) {
    return 2 + 2 * MiB / bytes;
}

/* A first transfer starts in another of this many pages each time, far more than the pin cache remembers. */
#define FY_FIRST_TRANSFER_PAGES 8192

/* A device that would need longer for the simulation's steps takes a tenth of them. */
#define FY_SIMULATION_STEPS 100
#define FY_SIMULATION_LONGEST_SECONDS 0.25

/* The probe doubles its top size until that adds this much to a round trip, which brings a probe to about 15 s. */
#define FY_PROBE_TOP_TRIP_SECONDS 0.014
#define FY_PROBE_DEFAULT_TOP_BYTES (64 * MiB)

/* Each part of a probe gets a share of what is left of the budget, so it adapts to load that comes and goes. Only the
 * paths that the verdict needs may overrun it. */
#define FY_PROBE_BUDGET_SECONDS 24.0
#define FY_PROBE_PATIENT_SECONDS 120.0 /* with CLFERRY_IGNORE_LOAD, so that a busy machine leaves nothing out */
#define FY_PROBE_SIZING_SHARE 0.15
#define FY_PROBE_TUNING_SHARE 0.7

/* For one path at one size: enough runs for a median, and more while they are short. */
#define FY_SAMPLE_RUNS 3
#define FY_SAMPLE_MOST_RUNS 31
#define FY_SAMPLE_SECONDS 0.012

/* A hand-over copies nothing, not even one way, if it grows with size by less than this share of a pinned write and
 * read, plus the extra time that a driver's thread can take to wake after a long kernel. */
#define FY_FLAT_HANDOVER_SHARE 0.25
#define FY_DRIVER_WAKE_SECONDS 200e-6

#define FY_FULL_SPEED_SLOWDOWN 2.0 /* across a bus kernels are ten times slower; noise stays well within this */
#define FY_DRIFT_RATIO 1.25        /* between a probe's first and last measurement, beyond which it warns */
#define FY_TIE_RATIO 1.05          /* within which the advice prefers the recipe that is safer on other drivers */

/* A probe advises no change of a program for less than this gain. */
#define FY_PROBE_NOTABLE_GAP 1.15
#define FY_REUSED_PASSES 10 /* of a kernel over data that the advice calls reused */

/* The factors by which a choice must win before the probe puts it into the profile. */
#define FY_SECOND_COPY_PENALTY 1.15 /* a second copy of the data takes memory, which boards are short of */
#define FY_THREADS_PENALTY 1.15     /* threads cost CPU time, and gain least on a busy machine */
#define FY_MORE_THREADS_GAIN 1.05   /* the same, for each larger number of threads */
#define FY_MAPS_PENALTY 1.1         /* against SVM, whose free hand-overs count for more in programs than here */
#define FY_HOST_INPUT_PENALTY 1.08  /* a kernel that reads across the bus suffers more from load than an upload */

/* ---- Getting into a program ---- */

/* The preloaded library searches an OpenCL library's constants for signs of a loader, up to this size. Loaders are far
 * smaller, and a board's driver can be too large to read through at every start. */
#define FY_LARGEST_LOADER_BYTES (2 * MiB)

/* The doctor's logs are in memory. By default they may take what the program could have, divided by this. */
#define FY_LOG_MEMORY_DIVISOR 16

/* ---- clferry run ---- */

/* Below this no profile stages, so nothing need be looked up. */
#define FY_SMALLEST_GAIN_BYTES (256 * KiB)

/* Bytes of large transfers, in all and in one direction, before an engine is used. Opening takes about 3 ms and each
 * direction's first ring 3 ms, and staging saves 0.13 ms a MiB. `seen` includes the transfer in question. */
#define FY_WARM_BYTES (48 * MiB)
#define FY_WARM_BYTES_A_DIRECTION (24 * MiB)
static inline bool fy_is_warm(const uint64_t seen[FY_DIRECTIONS], enum fy_direction direction) {
    return seen[FY_TO_DEVICE] + seen[FY_TO_HOST] >= FY_WARM_BYTES && seen[direction] >= FY_WARM_BYTES_A_DIRECTION;
}

/* Up to the first size the driver takes a non-blocking write of pageable memory in one step. Up to the second, a
 * write from pinned memory still gains 7 us by not waiting; at twice that it gains nothing. The copies wait in an array
 * of the third. */
#define FY_RUN_LARGEST_UNPINNED_DEFERRED_BYTES (32 * KiB)
#define FY_RUN_LARGEST_DEFERRED_BYTES (64 * KiB)
#define FY_RUN_DEFERRED_BYTES (256 * KiB)

/* The driver copies this much in about 2.5 ms. A program that moves less has too little to gain from kept blocks. */
#define FY_RUN_BYTES_BEFORE_KEEPING (16 * MiB)

#define FY_RUN_MAX_DEVICES 16            /* of a context that the layer works in */
#define FY_RUN_MAX_ENGINES 8             /* each has threads and pinned memory of its own */
#define FY_RUN_CALLS_BETWEEN_TRIES 32    /* after an engine failed to open or to get its ring */
#define FY_RUN_EARLY_WORKERS ((size_t)8) /* woken ahead of an upload: as many as it starts with */

/* The driver's own speed with pageable memory, which bounds how long a wait can pay; and a speed that no driver has. */
#define FY_RUN_DRIVER_BYTES_A_SECOND 8e9
#define FY_RUN_IMPOSSIBLE_BYTES_A_SECOND 100e9

/* Non-blocking calls that blocked, less those that did not, at which the driver's habit counts as known. One call alone
 * may seem to block because its thread lost the CPU. */
#define FY_RUN_SCORE_BLOCKS 2
#define FY_RUN_SCORE_RETURNS_EARLY (-4)

/* How long a transfer polls for its marker: with nothing ahead of it, and behind work that the driver's non-blocking
 * call is known to wait for too. It spins at first and then sleeps. */
#define FY_RUN_MARKER_SECONDS 50e-6
#define FY_RUN_MARKER_BEHIND_WORK_SECONDS 1.0
#define FY_RUN_MARKER_SPIN_SECONDS 1e-3
#define FY_RUN_POLL_SLEEP_SECONDS 20e-6
#define FY_RUN_MAX_BACKOFF_CALLS 63 /* each timeout doubles the transfers that pass without trying, up to this */

/* How long a creation waits for an idle device: enough for a marker, plus a small share of the driver's own copy. */
#define FY_RUN_IDLE_SECONDS 20e-6
#define FY_RUN_IDLE_SHARE 0.1

/* Limits of other waits. */
#define FY_RUN_FORCED_EXTRA_SECONDS 0.05      /* added by CLFERRY_FORCE, so that few calls pass on a slow machine */
#define FY_RUN_SOLE_REFERENCE_SECONDS 30e-6   /* for the driver to drop its references to a new object */
#define FY_RUN_CALLBACK_SECONDS 1e-3          /* for a running callback: most only set a flag or release something */
#define FY_RUN_DEFERRED_CALLBACK_SECONDS 0.05 /* for a deferred one, which may need a lock of the waiting thread's */
#define FY_RUN_IDLE_TO_CLOSE_SECONDS 2e-3     /* for an idle device before an engine closes, which takes longer */
#define FY_RUN_SHUTDOWN_SECONDS 2.0           /* for the layer's threads, which may be behind an endless kernel */

/* Waking a thread takes up to 100 us, as long as a transfer of 2 MiB. So an idle offload thread spins for the next job
 * of a burst, and a caller for the end of a short job, before either sleeps. */
#define FY_RUN_OFFLOAD_SPIN_SECONDS 200e-6
#define FY_RUN_CALLER_SPIN_SECONDS 1e-3
#define FY_RUN_OFFLOAD_IDLE_SECONDS 2.0     /* then the thread ends */
#define FY_RUN_AMPLE_STACK_BYTES (64 * KiB) /* NVIDIA's driver takes 15 KiB for a command, and 19 for a context */

/* The buffer cache. A buffer that stays unused this long is no part of a loop, or of one too slow to gain. */
#define FY_RUN_CACHE_BUFFERS 64
#define FY_RUN_CACHE_STALE_SECONDS 3.0

/* A driver may serve small buffers from a block that it keeps, in less time than it needs to zero a cached one. So
 * those are cached only after several slow releases in a row. */
#define FY_RUN_ALWAYS_CACHED_BYTES (2 * MiB)
#define FY_RUN_SLOW_RELEASE_SECONDS 12e-6
#define FY_RUN_SLOW_RELEASES 3

/* A new buffer evicts none that is this many times larger, or small buffers of ever new sizes would empty the cache. */
#define FY_RUN_EVICTION_RATIO 16

/* How long to wait for a cached buffer to be zeroed. Its fill may be stuck behind a kernel. */
#define FY_RUN_ZEROING_SECONDS 30e-6
#define FY_RUN_ZEROED_BYTES_A_SECOND 200e9

/* The same on an idle context, where only a driver's thread that lacks a core can hold the fill up. */
#define FY_RUN_LAST_ZEROING_SECONDS 0.1

/* Past these, fencing costs more than it saves: a buffer is not cached, and a device counts as busy. */
#define FY_RUN_MAX_BUSY_QUEUES 16
#define FY_RUN_MAX_BUSY_CONTEXTS 16
#define FY_RUN_MAX_OPEN_FENCES 256

/* ---- clferry doctor ---- */

/* An event costs a driver microseconds. So the recorder times a burst of commands, and then one in each interval. It
 * holds a bounded number of events for that. */
#define FY_RECORD_TIMED_BURST 2048
#define FY_RECORD_TIMING_INTERVAL_NANOSECONDS 500000
#define FY_RECORD_MOST_TIMED_EVENTS ((size_t)4 * FY_RECORD_TIMED_BURST)

/* The source of a non-blocking write is hashed again at later calls. These bound the cost, and what can be found. */
#define FY_RECORD_MOST_IN_FLIGHT 64
#define FY_RECORD_MOST_REHASHES 3

/* Memory that may be gone is hashed through a buffer that stays in the cache, yet needs few system calls. */
#define FY_RECORD_READ_PIECE_BYTES (128 * KiB)

/* A sample is this many pieces of 16 bytes, and costs as many cache misses. A write mapping gets more, since one piece
 * that is unchanged is all that speaks for the program. */
#define FY_RECORD_SAMPLE_PIECES 64
#define FY_RECORD_SNAPSHOT_PIECES 512
#define FY_RECORD_MOST_SNAPSHOTS 64

/* Up to the first size a full hash is no dearer than a sample. A row of a rectangle costs a part of a system call. */
#define FY_RECORD_ALWAYS_HASHED_BYTES (16 * KiB)
#define FY_RECORD_ROW_COST_BYTES 512

/* Full hashes that nothing calls for get a burst, which covers a short program, and then a byte in each interval. That
 * is 0.6% of the time for small transfers, at 8 GB/s from the cache. Large ones come from memory, at 3 GB/s on a Xeon
 * in a virtual machine, and get 0.2%. */
#define FY_RECORD_SMALL_HASH_BYTES (256 * KiB)
#define FY_RECORD_SMALL_HASH_BURST_BYTES (256 * MiB)
#define FY_RECORD_LARGE_HASH_BURST_BYTES (32 * MiB)
#define FY_RECORD_SMALL_HASH_INTERVAL_NANOSECONDS 20
#define FY_RECORD_LARGE_HASH_INTERVAL_NANOSECONDS 160

/* A repeat is looked for among this many samples. It is confirmed at first, and again each time that the count of
 * repeats has grown by the factor, so that the cost grows with the logarithm of a run's length. */
#define FY_RECORD_SIGHTINGS 1024
#define FY_RECORD_CONFIRMATION_SPACING 32

/* The same for reading a destination back, which takes as much memory as the write has. */
#define FY_RECORD_READ_BACK_PLACES 256
#define FY_RECORD_READ_BACK_SPACING 4
#define FY_RECORD_MOST_READ_BACK_BYTES (32 * MiB)

/* Sampling memory that may be gone takes system calls of some microseconds. Small non-blocking transfers and views
 * of host memory each get a burst, and then one in each interval. A large transfer outweighs it. */
#define FY_RECORD_LOOK_BURST 2048
#define FY_RECORD_LOOK_INTERVAL_NANOSECONDS 1000000
#define FY_RECORD_ALWAYS_FOLLOWED_BYTES (4 * MiB)

/* While any object with host memory is alive, each launch and each new argument searches this many. */
#define FY_RECORD_VIEWED_OBJECTS 32

/* Each new queue and buffer searches the list of devices. Further ones go unnamed and unmeasured. */
#define FY_RECORD_MOST_DEVICES 256

/* Each call of free in the program is compared with this many ranges. */
#define FY_RECORD_WATCHED_RANGES 32

/* A smaller read causes too few page faults to be worth two system calls. */
#define FY_RECORD_SMALLEST_PROBED_BYTES (256 * KiB)

/* Each call compares this many return addresses, of which up to six are ours and the loader's. The tree of stacks has
 * up to 2^bits nodes of 32 bytes, whose pages are touched as it fills. */
#define FY_RECORD_MOST_FRAMES 32
#define FY_RECORD_STACK_NODE_BITS 18

/* Python frames are read at every call, on any thread but the main one with a system call each. */
#define FY_RECORD_MOST_PYTHON_FRAMES 16

/* A stack costs about as much as a call of clSetKernelArg. Such calls get one if they fail, and this many of each
 * thread do anyway, since a program that crashes in one mostly does so in its first round. */
#define FY_RECORD_FREQUENT_STACKS 512

/* A lock is given up after a second. Many short waits, so that time in a debugger or a stopped job counts as one. */
#define FY_RECORD_LOCK_WAITS 20
#define FY_RECORD_LOCK_WAIT_SECONDS 0.05

/* The user waits while the device is measured, so no further size is begun after this. */
#define FY_DOCTOR_MEASURING_SECONDS 1.0

/* The forecast tells from the count of its page faults whether an array had such pages. */
#define FY_DOCTOR_HUGE_PAGE_BYTES (2 * MiB)

/* A loop that only reads gains most from finding a result in the cache. Programs compute as they read, which hides
 * some misses: three of them gained 0.3 to 0.7 of that loop's gain beside an H100. */
#define FY_DOCTOR_CACHE_GAIN_SHARE 0.5

/* Waste below this share of the steady time is lost in the noise of two runs. Without a time, its bytes decide. */
#define FY_DOCTOR_TRIVIAL_SHARE 0.01
#define FY_DOCTOR_TRIVIAL_BYTES (1 * MiB)

/* A launch that takes this long on a new buffer is a lazy driver allocating it. */
#define FY_DOCTOR_SLOW_LAUNCH_NANOSECONDS 40000

/* A wait costs tens of microseconds, which matters in steps up to this long, and only if there are many. */
#define FY_DOCTOR_SHORT_STEP_NANOSECONDS 1000000
#define FY_DOCTOR_LEAST_STEPS 200

/* A program that is killed this long after it made a call is said to hang in it. */
#define FY_DOCTOR_HANG_NANOSECONDS 1000000000

/* The replay searches these lists for most commands. When one is full it forgets, and findings may be missed. */
#define FY_REPLAY_LANES 32
#define FY_REPLAY_THREADS 64
#define FY_REPLAY_MAPPINGS 64
#define FY_REPLAY_PINNED_RANGES 256
#define FY_REPLAY_WRAPPERS 256
#define FY_REPLAY_INDIRECT_POINTERS 16
#define FY_REPLAY_HOST_USES 256
#define FY_REPLAY_PENDING_WRITES 64
#define FY_REPLAY_WAITS 16
#define FY_REPLAY_EXECUTIONS 32
#define FY_REPLAY_TIMED_COMMANDS (2 * FY_RECORD_MOST_TIMED_EVENTS)

/* These bound the memory that a leaking program or a damaged trace takes to analyse. What lies past them is ignored. */
#define FY_REPLAY_MOST_OBJECTS (1 << 16)
#define FY_REPLAY_MOST_MEMORY_OBJECTS (1 << 17)
#define FY_REPLAY_MOST_EVENTS (1 << 20)
#define FY_REPLAY_MOST_DEVICES (1 << 16)
#define FY_REPLAY_MOST_COST_ROWS 64
#define FY_REPLAY_MOST_STACKS (1 << 18)
#define FY_REPLAY_MOST_FRAMES 96
#define FY_REPLAY_MOST_TEXTS (1 << 18)
#define FY_DOCTOR_MOST_SITES (1 << 16)
#define FY_DOCTOR_MOST_INPUTS (1 << 14)
