"""Prints the passed and failed counts of a JUnit report, given the exit status of its writer."""

import sys
from xml.etree import ElementTree

passed = failed = 0
for case in ElementTree.parse(sys.argv[1]).iter("testcase"):
    problems = [child for child in case if child.tag in ("failure", "error")]
    for problem in problems:
        print(f"failed: {case.get('name')}: {problem.get('message', '')[:200]}", file=sys.stderr)
    failed += bool(problems)
    passed += not problems and case.find("skipped") is None
print(passed, max(failed, int(sys.argv[2])))
