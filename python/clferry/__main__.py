"""`python -m clferry` is the `clferry` command."""

from _clferry_command import main

main()
