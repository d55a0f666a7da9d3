"""A real Jupyter kernel, and the outputs that a notebook would show for each cell."""

import os
from dataclasses import dataclass, field

import pytest
from jupyter_client.manager import start_new_kernel


@dataclass
class Cell:
    outputs: dict = field(default_factory=dict)
    """Each output's last state, in the order of the page."""
    updates: list = field(default_factory=list)
    result: dict | None = None
    printed: str = ""
    error: str | None = None


class Kernel:
    def __init__(self, folder):
        self.folder = folder
        home = {name: str(folder / ".jupyter") for name in ("IPYTHONDIR", "JUPYTER_DATA_DIR")}
        self.manager, self.client = start_new_kernel(cwd=str(folder), env=os.environ | home)

    def attempt(self, code, on_update=lambda data: None):
        cell = Cell()

        def take(message):
            kind, content = message["msg_type"], message["content"]
            if kind in ("display_data", "update_display_data"):
                cell.outputs[content["transient"].get("display_id", len(cell.outputs))] = content["data"]
                cell.updates.append(content["data"])
                on_update(content["data"])
            elif kind == "execute_result":
                cell.result = content["data"]
            elif kind == "stream":
                cell.printed += content["text"]
            elif kind == "error":
                cell.error = "\n".join(content["traceback"])

        reply = self.client.execute_interactive(code, output_hook=take, timeout=240, stop_on_error=False)
        assert (reply["content"]["status"] == "error") == (cell.error is not None)
        return cell

    def run(self, code):
        cell = self.attempt(code)
        assert cell.error is None, cell.error
        return cell


@pytest.fixture(scope="session")
def kernel(tmp_path_factory):
    kernel = Kernel(tmp_path_factory.mktemp("notebook"))
    kernel.run("import cnnspec\n%load_ext cnnspec\n%reload_ext cnnspec")
    yield kernel
    kernel.client.stop_channels()
    kernel.manager.shutdown_kernel(now=True)
