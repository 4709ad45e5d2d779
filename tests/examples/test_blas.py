"""The doctor finds no error in the CLBlast example. Usage: test_blas.py BUILD-DIR"""

import unittest

from launching import BUILD, LaunchTest


class Blas(LaunchTest):
    def test_example_has_no_error(self):
        findings = self.examine(BUILD / "examples" / "blas_stage").report["findings"]
        self.assertEqual([finding for finding in findings if finding["severity"] == "error"], [])


if __name__ == "__main__":
    unittest.main()
