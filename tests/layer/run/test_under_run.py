"""No profile changes what a program does under `clferry run`. Usage: test_under_run.py BUILD-DIR"""

import json
import unittest

from launching import BUILD, COMMAND, LaunchTest

PROGRAMS = BUILD / "tests" / "programs"

# Every claim that a file can make, true or not.
CLAIMS = """probed yes
zero_copy yes
shares_plain yes
shares_alloc yes
shares_use_alignment 1
keeps_released_pages yes
pins_in_place yes
svm_max_bytes infinite
import_min_bytes 0
host_in_min_bytes 0
host_out_min_bytes 0
"""


class Profiles(LaunchTest):
    def write_profile(self, stage, mapped):
        (device,) = json.loads(self.execute(COMMAND, "devices", "--json").stdout)["devices"]
        path = self.folder / "profile"
        path.write_text(
            f"clferry-profile 1\nplatform {device['platform']}\ndevice {device['name']}\ndriver {device['driver']}\n"
            f"{CLAIMS}stage_write_min_bytes {stage}\nstage_read_min_bytes {stage}\n"
            f"map_write_min_bytes {mapped}\nmap_read_min_bytes {mapped}\ncopy_threads 64\nend\n"
        )
        return path

    def test_every_route_gives_the_right_bytes(self):
        """Each case of `legacy` checks its own results. Together they move enough for the layer to step in."""
        words = PROGRAMS / "legacy", "blocking", "rectangle", "create_each"
        for stage, mapped in (0, "infinite"), ("infinite", 0):
            with self.subTest(stage=stage, mapped=mapped):
                profile = self.write_profile(stage, mapped)
                result = self.accelerate(*words, force=False, CLFERRY_PROFILE=profile, CLFERRY_THREADS=2, CASE_KIB=8192)
                self.assertGreater(result.stats["accelerated_bytes"], 0, result.stats)

    def test_random_programs_do_as_they_do_bare(self):
        words = PROGRAMS / "random_program", 1, 1
        # NVIDIA's driver fails that step by itself.
        steps = {"RANDOM_WITHOUT": "relay_through_host"}
        result = self.accelerate(*words, CLFERRY_PROFILE=self.write_profile(0, 0), **steps)
        self.assertEqual(result.stdout, self.execute(*words, **steps).stdout)
        self.assertGreater(result.stats["accelerated_calls"], 0)


if __name__ == "__main__":
    unittest.main()
