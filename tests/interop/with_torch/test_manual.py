"""The example and the manual's page run as they are written."""

import os
import re
import subprocess
import sys
from pathlib import Path

import torch

from tests.support.manual import blocks

ROOT = Path(__file__).parents[3]


def run(*arguments, cwd):
    environment = os.environ | {"PYTHONPATH": str(ROOT), "JAX_PLATFORMS": "cpu"}
    command = [sys.executable, *arguments]
    return subprocess.check_output(command, cwd=cwd, env=environment, text=True)


def test_the_example_resumes_to_the_weights_of_an_unbroken_run(tmp_path):
    example = ROOT / "examples" / "train_pytorch.py"
    output = run(example, "unbroken", "--workers", "0", cwd=tmp_path)
    assert float(output.split()[-1]) > 0.95
    run(example, "broken", "--stop-after", "25", cwd=tmp_path)
    assert "resuming in epoch 1 after step 25" in run(example, "broken", cwd=tmp_path)
    weights = [torch.load(tmp_path / name / "weights.pt") for name in ("unbroken", "broken")]
    torch.testing.assert_close(*weights, rtol=0, atol=0)


def test_the_page_on_frameworks(tmp_path):
    page = (ROOT / "docs" / "frameworks.md").read_text()
    recipes = re.search(r"^## Training frameworks$.*?(?=^## )", page, re.DOTALL | re.MULTILINE)[0]
    assert len(blocks(recipes)) == 4  # test_recipes.py runs the model and the three recipes.
    examples = [code for _, code in blocks(page.replace(recipes, ""))]
    assert examples
    run("-c", "\n".join(examples), cwd=tmp_path)


def test_pretraining_goes_on_with_the_same_batches_on_three_ranks(tmp_path):
    def steps(folder, *options):
        output = run(ROOT / "examples" / "pretrain.py", folder, *options, cwd=tmp_path)
        return re.findall(r"step (\d+): rows (\w+), loss (\S+)", output)

    unbroken = steps("unbroken", "--ranks", "1")
    first = steps("broken", "--ranks", "2", "--stop-after", "20")
    broken = first + steps("broken", "--ranks", "3")
    assert len(first) == 20 and len({rows for _, rows, _ in unbroken}) == 60
    assert [step[:2] for step in broken] == [step[:2] for step in unbroken]
    losses = [[float(step[2]) for step in each] for each in (broken, unbroken)]
    torch.testing.assert_close(*losses, rtol=0, atol=1e-3)
    assert losses[0][-1] < losses[0][0] / 10
