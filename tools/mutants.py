"""Break a copy of the core in one way at a time. The tests must notice every one."""

import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory

ROOT = Path(__file__).resolve().parents[1]
EQUATIONS, LOOP, METRICS, CACHE = "equations", "adaptation", "metrics", "cache"
TERMS = "for name in settings.uncertainties"
# file in uctpt_core, its text, the broken text, and the test file that should fail
MUTANTS = [
    ("method/objectives.py", "return -(p *", "return (p *", EQUATIONS),
    ("method/objectives.py", "return (gate * (entropy", "return -(gate * (entropy", EQUATIONS),
    ("method/objectives.py", "nu) - target)", "nu) + target)", EQUATIONS),
    ("method/objectives.py", "return entropy((", "return -entropy((", EQUATIONS),
    ("method/objectives.py", "return (gate * entropy", "return -(gate * entropy", EQUATIONS),
    ("method/regularisers.py", "return -(text -", "return (text -", EQUATIONS),
    ("method/regularisers.py", "return ((text @", "return -((text @", EQUATIONS),
    ("method/regularisers.py", "return -nearest_angle", "return nearest_angle", EQUATIONS),
    ("method/regularisers.py", "(nearest_angle, 80, 80)", "(angular, 80, 80)", LOOP),
    ("method/regularisers.py", "= (weights * (text", "= -(weights * (text", EQUATIONS),
    ("engine/loss.py", "= penalty.weight * _penalise(", "= -penalty.weight * _penalise(", LOOP),
    ("engine/loss.py", "total += weight * gradient", "total -= weight * gradient", LOOP),
    ("engine/sharing.py", 'ignored={"prediction"}', 'ignored={"prediction", "reg_weight"}', LOOP),
    ("engine/adapt.py", "or not all(p.fixed", "and not all(p.fixed", LOOP),
    ("models/model.py", "is_mixed and index > 0", "is_mixed", "mixed"),
    ("evaluation/streams.py", 'facts["passed"]\n', "0\n", "memory"),
    ("engine/tangents.py", "dp @ v + p @ dv", "p @ dv", LOOP),
    ("uc_tpt.py", "u_align + u_variance + u_jacobian", "u_align + u_variance", "uc_tpt"),
    ("uc_tpt.py", "+ 80 * diversity_loss", "+ 8 * diversity_loss", "uc_tpt"),
    ("method/gates.py", "sigmoid(-k0", "sigmoid(k0", EQUATIONS),
    *(
        ("engine/weighing.py", TERMS, f"{TERMS} if name != {term!r}", LOOP)
        for term in ("align", "variance", "jacobian")
    ),
    ("evaluation/metrics.py", 'side="left"', 'side="right"', METRICS),
    ("evaluation/metrics.py", "np.arange(1, bins) / bins", "np.arange(1.01, bins) / bins", METRICS),
    ("evaluation/metrics.py", "np.linspace(0, len", "np.linspace(1, len", METRICS),
    ("features.py", '"image": digest', '"image": 0', CACHE),
    ("features.py", '"weights": model.fingerprint', '"weights": 0', CACHE),
    ("features.py", '"precision": model.hardware.precision', '"precision": 0', CACHE),
    ("features.py", '"device": model.hardware.device.type', '"device": 0', CACHE),
    *(
        ("features.py", "**asdict(views),", f"**asdict(views) | {{{field!r}: 0}},", CACHE)
        for field in (
            "count",
            "augmix",
            "seed",
            "size",
            "mean",
            "std",
            "resize_mode",
            "interpolation",
        )
    ),
]


def run_tests(tests: str, file: str = "", text: str = "", broken: str = "") -> tuple[int, bytes]:
    """pytest's status and output on a copy of the code, with ``text`` in ``file`` broken."""
    with TemporaryDirectory() as copy:
        for folder in ("uctpt_core", "uctpt_book", "tests", "tools"):
            shutil.copytree(ROOT / folder, Path(copy, folder))
        if file:
            source = Path(copy, "uctpt_core", file)
            source.write_text(source.read_text().replace(text, broken))
        pytest = [sys.executable, "-m", "pytest", "-xq", "-k", "not siglip"]
        command = [*pytest, f"tests/test_{tests}.py"]
        environment = os.environ | {"OMP_NUM_THREADS": "1"}
        done = subprocess.run(command, cwd=copy, env=environment, capture_output=True, check=False)
    return done.returncode, done.stdout


def is_noticed(mutant: tuple[str, str, str, str]) -> bool:
    """Whether a test fails, as opposed to passing or being unable to start."""
    file, text, broken, tests = mutant
    status, output = run_tests(tests, file, text, broken)
    noticed = status == 1 and b"\nFAILED " in output
    print(f"{'noticed' if noticed else 'MISSED '} {file}: {broken}", flush=True)
    return noticed


if __name__ == "__main__":
    with ThreadPoolExecutor(2) as pool:
        # A test that fails anyway would seem to notice every mutant.
        for status, output in pool.map(run_tests, {tests for *_, tests in MUTANTS}):
            if status != 0:
                sys.exit(f"Tests fail with nothing broken:\n{output.decode()}")
        sys.exit(not all(list(pool.map(is_noticed, MUTANTS))))
