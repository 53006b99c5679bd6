"""Every setting, once. `samovar serve` makes a flag and a `SAMOVAR_*` variable of each field."""

from dataclasses import dataclass, field, fields
from typing import Literal, TypeVar

T = TypeVar("T")

MIB = 2**20


def _setting(default: T, description: str, **bounds: int) -> T:
    return field(default=default, metadata={"help": description, **bounds})


@dataclass(frozen=True, kw_only=True)
class Limits:
    """What the service accepts. A refusal names the limit that it met."""

    max_body_bytes: int = _setting(384 * MIB, "Bytes in a request's body.", min=1)
    max_string_bytes: int = _setting(96 * MIB, "Bytes in a JSON string: one image.", min=1)
    max_pixels: int = _setting(210_000_000, "Pixels in an image.", min=1)
    max_images: int = _setting(8_000, "Images in a request or a saved classifier.", min=1)
    max_classes: int = _setting(2_000, "Classes in a support set.", min=1)
    max_probabilities: int = _setting(1_000_000, "Queries × classes in a reply.", min=1)
    max_label_length: int = _setting(256, "Characters in a label.", min=1)
    max_samples: int = _setting(10_000, "The largest n_samples.", min=1)
    max_json_depth: int = _setting(16, "Levels of nesting in a JSON body.", min=3)
    max_requests: int = _setting(128, "Requests in progress or waiting; more get a 503.", min=1)
    max_stall_seconds: int = _setting(30, "The longest pause in an upload.", min=1)


@dataclass(frozen=True, kw_only=True, repr=False)  # a repr would show the key
class Settings(Limits):
    host: str = _setting("127.0.0.1", "The address to listen on; 0.0.0.0 for every address.")
    port: int = _setting(8000, "The port to listen on.", min=0, max=65535)
    model: str = _setting("default", "default, fast, accurate, or a bundle's folder.")
    device: Literal["auto", "cpu", "cuda"] = _setting("auto", "auto takes CUDA if it loads.")
    precision: Literal["auto", "float32", "int8"] = _setting("auto", "The backbone's arithmetic.")
    threads: int | None = _setting(None, "Inference threads; by default, the CPU quota.", min=1)
    cache_mb: int = _setting(64, "Megabytes for the features of recent images.", min=0)
    database: str | None = _setting(
        None, "A sqlite:/// or postgresql:// URL; by default, a file in your data folder."
    )
    api_key: str | None = _setting(None, "Require this bearer key.")
    allowed_hosts: str = _setting(
        "", "Public host names that may reach saved classifiers without a key, comma-separated."
    )
    cors_origins: str = _setting("", "Origins whose pages may call the API, comma-separated.")

    @property
    def limits(self) -> Limits:
        return Limits(**{limit.name: getattr(self, limit.name) for limit in fields(Limits)})


def variable(setting: str) -> str:
    return f"SAMOVAR_{setting.upper()}"


def listed(setting: str) -> list[str]:
    """The items of a comma-separated setting of hosts or origins."""
    return [item.rstrip("/") for item in setting.lower().replace(",", " ").split()]
