"""imbalanced-learn's own pipeline and metric tests, from its installed package, run on downsift."""

import re
import subprocess
import sys
from pathlib import Path

import imblearn

TEST_FILES = [
    "tests/test_pipeline.py",
    "metrics/tests/test_classification.py",
    "metrics/tests/test_score_objects.py",
]
# Each is a row on the migration page.
EXPECTED_FAILURES = {
    "test_pipeline_warns_not_fitted",  # downsift raises NotFittedError
    "test_pipeline_with_step_that_it_is_pipeline",  # nested pipelines are allowed
    "test_pipeline_param_error",  # a plain sample_weight goes to the last step
    "test_transform_input_no_slep6",  # transform_input works without metadata routing
    "test_geometric_mean_sample_weight",  # true negatives are weighted too
}


def test_upstream_tests_pass_with_only_the_imports_changed(tmp_path):
    for name in TEST_FILES:
        source = (Path(imblearn.__file__).parent / name).read_text("utf-8")
        source = re.sub(r"from imblearn\.(?!base|utils)", "from downsift.", source)
        (tmp_path / Path(name).name).write_text(source, "utf-8")
    command = [sys.executable, "-m", "pytest", "-q", "-rfEp", "--tb=no"]
    output = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout
    passed = re.findall(r"^PASSED ", output, re.MULTILINE)
    failed = re.findall(r"^(?:FAILED|ERROR) \S+?(?:::(\w+)|\s)", output, re.MULTILINE)
    assert set(failed) == EXPECTED_FAILURES, output
    assert len(passed) >= 0.9 * (len(passed) + len(failed))
