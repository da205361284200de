#!/bin/bash
# Not `python3 -m pytest`, which exits with 1 when pytest is missing, as it does when a test fails.
timeout 50 pytest -q -p no:cacheprovider /tests/check.py
case $? in
  0) echo 1 > /logs/verifier/reward.txt ;;
  1 | 124) echo 0 > /logs/verifier/reward.txt ;;  # a wrong answer, or one that never ends
  *) echo "pytest itself failed, so there is no reward" >&2 ;;
esac
