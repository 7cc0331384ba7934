"""Export small PyTorch networks to NAME.onnx, and write their probabilities for
the rows of rows.json to NAME.json."""

import json
from pathlib import Path
from typing import Any

import torch


def network(rows: Any, outputs: int, *last: Any) -> Any:
    scale = torch.nn.BatchNorm1d(rows.shape[1], momentum=1.0)
    scale(rows)
    hidden = torch.nn.Linear(rows.shape[1], 300)  # large enough for a file of its own
    layers = scale, hidden, torch.nn.ReLU(), torch.nn.Linear(300, outputs)
    return torch.nn.Sequential(*layers, *last).eval()


def main() -> None:
    torch.manual_seed(1)
    rows = torch.tensor(json.loads(Path("rows.json").read_text()), dtype=torch.float32)
    any_size = {"dynamic_shapes": ({0: torch.export.Dim("rows")},)}
    for name, model, example, options in (
        ("logits3", network(rows, 3), rows[:2], any_size),
        ("softmax3", network(rows, 3, torch.nn.Softmax(1)), rows[:7], {}),
        ("logit2", network(rows, 1), rows[:1], {"dynamo": False}),
    ):
        torch.onnx.export(model, (example,), f"{name}.onnx", **options)
        scores = model(rows)
        if name == "logit2":
            scores = torch.cat([torch.zeros_like(scores), scores], 1)
        if name != "softmax3":
            scores = scores.softmax(1)
        Path(f"{name}.json").write_text(json.dumps(scores.ravel().tolist()))


if __name__ == "__main__":
    main()
