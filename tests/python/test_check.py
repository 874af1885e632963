"""`pith check`, whose expected values are plain loops of its own."""

import json

from models import command


def test_every_family_of_kernels_is_checked_and_timed():
    report = json.loads(command("check", "--seconds", 0, "--json").stdout)
    assert report["passed"] and report["isas"][-1] in ("SSE2", "NEON")
    assert all(layer["error"] <= 1 and layer["median_ms"] > 0 for layer in report["layers"])
    for layer in report["layers"]:
        for word, kernel in (("int8", "int8"), ("depthwise", "depthwise"), ("pruned", "sparse")):
            assert word not in layer["name"] or kernel in layer["kernel"], layer
    # Rounding to int8 is seen, so the comparison is not with Pith itself.
    assert all(layer["error"] > 0.5 for layer in report["layers"] if "int8" in layer["name"])


def test_the_report_names_the_machine_and_ends_with_the_verdict():
    lines = command("check", "--seconds", 0).stdout.splitlines()
    assert [line.split(":")[0] for line in lines[1:5]] == ["System", "Processor", "Cores", "Checked"]
    assert lines[-1] == f"All {sum(line.endswith('right') for line in lines)} layers are right."
