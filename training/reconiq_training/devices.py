"""Where training runs."""

import torch


def best_device() -> torch.device:
    """CUDA if there is one, in full float32: TF32 would make the export differ from what was trained."""
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = False
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")
