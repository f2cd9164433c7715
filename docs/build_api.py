"""Writes api.md from the docstrings of the public names: python docs/build_api.py"""

import inspect
import re
from importlib import import_module
from pathlib import Path

import pydantic

MODULES = ["", ".laws", ".learn", ".plate", ".specimens", ".fracture", ".fracture.surrogates"]
# Results that users receive and never build.
RETURNED = {"": [".discovery.result.Discovery", ".batch_file.Batch", ".report.page.Report"]}
RETURNED[".fracture"] = [".fracture.surrogates.settings.Settings"]


def own_doc(item):
    return inspect.cleandoc(vars(item).get("__doc__") or "" if inspect.isclass(item) else item.__doc__ or "")


def signature(name, item):
    """Without annotations: the docstrings give shapes and units, which say more."""
    words = []
    for parameter in inspect.signature(item).parameters.values():
        if parameter.kind is parameter.KEYWORD_ONLY and not any(word.startswith("*") for word in words):
            words.append("*")
        words.append(re.sub("<.*>", "...", str(parameter.replace(annotation=parameter.empty))))
    return f"{name}({', '.join(word for word in words if word not in ('self', 'cls'))})"


def attributes(kind):
    """Annotated ones, with the `#:` comments above them, and all settings."""
    for comment, name in re.findall(r"(?m)^(?:    #: (.*)\n)?    ([a-zA-Z]\w*): (?!.*,$)", inspect.getsource(kind)):
        field = kind.model_fields.get(name) if issubclass(kind, pydantic.BaseModel) else None
        default = field and field.get_default(call_default_factory=True)
        shown = f"{type(default).__name__}()" if isinstance(default, pydantic.BaseModel) else repr(default)
        if field or comment:
            yield f"- `{name}{f' = {shown}' if field else ''}`" + (f": {comment}" if comment else "")


def members(kind):
    for name, member in vars(kind).items():
        member = getattr(member, "__func__", member)
        if name[0] != "_" and (inspect.isfunction(member) or isinstance(member, property)) and own_doc(member):
            title = name if isinstance(member, property) else signature(name, member)
            yield f"- `{title}`: {' '.join(own_doc(member).split())}"


def entry(name, item):
    if not inspect.isclass(item):
        call = signature(name, item) if callable(item) else f"{name}: {', '.join(item)}"
        return [f"### {name}", f"`{call}`", own_doc(item) if callable(item) else ""]
    built = vars(item).get("__init__")
    listed = "\n".join([*attributes(item), *members(item)])
    doc = "" if own_doc(item).startswith(f"{item.__name__}(") else own_doc(item)
    return [f"### {name}", *([f"`{signature(name, built)}`", doc, own_doc(built)] if built else [doc]), listed]


def page():
    parts = ["# API reference", "Built from the docstrings by `python docs/build_api.py`."]
    for suffix in MODULES:
        module = import_module(f"fem_ml{suffix}")
        items = {name: getattr(module, name) for name in module.__all__}
        for home, _, name in (path.rpartition(".") for path in RETURNED.get(suffix, ())):
            items[name] = getattr(import_module(f"fem_ml{home}"), name)
        parts += [f"## fem_ml{suffix}", module.__doc__]
        for name, item in items.items():
            if not inspect.ismodule(item):
                alias = getattr(item, "__name__", name)
                parts += entry(name, item) if alias == name else [f"### {name}", f"The same as `{alias}`."]
    return "\n\n".join(filter(None, parts)) + "\n"


if __name__ == "__main__":
    Path(__file__).with_name("api.md").write_text(page())
