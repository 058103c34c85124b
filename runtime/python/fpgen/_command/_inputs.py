"""Loads a model's folder, and turns a text file into windows of tokens."""

from pathlib import Path
from typing import Any

import torch
import transformers

import fpgen.transformers  # noqa: F401  # lets transformers load packed folders

CALIBRATION_WINDOWS, CALIBRATION_LENGTH = 64, 256


def device_named(name: str | None) -> torch.device:
    try:
        return torch.empty(
            0, device=name or ("cuda" if torch.cuda.is_available() else "cpu")
        ).device
    except (AssertionError, ImportError, RuntimeError) as error:
        raise ValueError(f"PyTorch cannot use the device `{name}`: {error}") from error


def _model_class(folder: str) -> Any:
    """The class that the folder was saved from, so that no head is dropped or invented."""
    config = transformers.AutoConfig.from_pretrained(folder, trust_remote_code=False)
    names = config.architectures or []
    if len(names) != 1 or not hasattr(transformers, names[0]):
        raise ValueError(
            f"the `architectures` of {folder}/config.json must name one class of transformers, "
            f"not {names}; load the model in Python, and call fpgen.torch.quantize"
        )
    return getattr(transformers, names[0])


def load_model(folder: str, dtype: str, device: torch.device) -> Any:
    """Refuses a folder that lacks weights, which transformers would fill with random numbers."""
    model, found = _model_class(folder).from_pretrained(
        folder, dtype=dtype, output_loading_info=True
    )
    if missing := sorted(found["missing_keys"]):
        raise ValueError(f"{folder} lacks {len(missing)} of its model's weights, as `{missing[0]}`")
    return model.to(device).requires_grad_(False)


def is_causal(model: Any) -> bool:
    """Without `is_decoder`, BERT's class for generation sees the tokens that it is to predict."""
    masks = {module.is_causal for module in model.modules() if hasattr(module, "is_causal")}
    sees_ahead = masks == {False} and not getattr(model.config, "is_decoder", True)
    return bool(model.can_generate() and not model.config.is_encoder_decoder and not sees_ahead)


def read_text(path: str) -> str:
    try:
        return Path(path).read_text("utf-8-sig")
    except UnicodeDecodeError as error:
        raise ValueError(f"{path} is not text in UTF-8: {error}") from error


def _tokens_of(text: str, tokenizer: Any, folder: str) -> list[int]:
    """If a folder has no tokenizer, transformers may make up one that knows no word."""
    tokens: list[int] = tokenizer(text, add_special_tokens=False, verbose=False)["input_ids"]
    unknown = tokens.count(tokenizer.unk_token_id)
    if 4 * unknown > len(tokens) or (text.strip() and not tokens):
        raise ValueError(
            f"the tokenizer of {folder} does not know much of the text; check that the folder has "
            "the tokenizer's files, and that the text is in the model's language"
        )
    return tokens


def windows_of(text: str, folder: str, model: Any, count: int, length: int) -> list[torch.Tensor]:
    """Returns up to `count` windows of 1 x `length` tokens, spread evenly over the text.

    If the tokenizer starts a text with a special token, each window starts with it, since such a
    model is lost without it.
    """
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
    tokens = _tokens_of(text, tokenizer, folder)
    starts = tokenizer.bos_token_id, tokenizer.cls_token_id
    prefix = [token for token in tokenizer("a")["input_ids"][:1] if token in starts]
    positions = getattr(model.config.get_text_config(), "max_position_embeddings", None)
    step = min(length, positions or length) - len(prefix)
    windows = [prefix + tokens[i : i + step] for i in range(0, len(tokens), step)]
    windows = [window for window in windows if len(window) > 1]
    if not windows:
        raise ValueError(f"the text has fewer than two tokens, by the tokenizer of {folder}")
    spread = windows[:: max(len(windows) // count, 1)][:count]
    return [torch.tensor([window], device=model.device) for window in spread]


def calibration_from(path: str | None, folder: str, model: Any) -> list[Any] | None:
    """Returns None if the model is to sample its own text."""
    if model.main_input_name != "input_ids":
        raise ValueError(
            f"{type(model).__name__} does not read text; call fpgen.torch.quantize in Python with "
            "batches of its inputs, or round it with `fpgen convert`"
        )
    if path is None and not is_causal(model):
        raise ValueError(
            f"{type(model).__name__} cannot sample its own text; pass `--calibration FILE`"
        )
    if path is None:
        return None
    windows = windows_of(read_text(path), folder, model, CALIBRATION_WINDOWS, CALIBRATION_LENGTH)
    names = ["input_ids", "decoder_input_ids"][: 2 if model.config.is_encoder_decoder else 1]
    return [dict.fromkeys(names, window) for window in windows]
