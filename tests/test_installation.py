"""The package as a user gets it, away from the checkout."""

import json
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

ROOT = Path(__file__).parents[1]
WITHOUT_TRAINING = (
    "import sys; sys.modules.update(dict.fromkeys(['torch', 'sklearn', 'onnx', 'joblib', 'matplotlib']));"
    "import reconiq; assert reconiq.__file__.startswith(sys.prefix), reconiq.__file__;"
    "from reconiq.cli.main import main; main()"
)


def test_a_wheel_scores_a_real_series_without_the_training_libraries(tmp_path, data):
    subprocess.run(
        [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=ROOT, check=True
    )
    (wheel,) = tmp_path.glob("*.whl")
    venv.create(tmp_path / "env", symlinks=True)
    python = tmp_path / "env" / "bin" / "python"
    subprocess.run(
        [sys.executable, "-m", "pip", "--python", python, "install", "--no-deps", wheel], check=True
    )
    (site,) = (tmp_path / "env" / "lib").glob("*/site-packages")
    (site / "dependencies.pth").write_text(sysconfig.get_path("purelib"))

    command = [python, "-c", WITHOUT_TRAINING, "score", data / "ct/chest/lidc-0003", "--json"]
    report = json.loads(subprocess.run(command, cwd=tmp_path, stdout=subprocess.PIPE, check=True).stdout)
    assert report["measures"].keys() >= {"auc_ske", "dprime", "perceptual"}
