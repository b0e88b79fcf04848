"""Debian's Firefox, which Playwright cannot drive, through WebDriver BiDi.

`Page` has the few methods of Playwright's that the tests of both browsers use.
"""

import base64
import json
import re
import subprocess
from contextlib import contextmanager
from itertools import count
from pathlib import Path

from support import wait_until
from websockets.sync.client import connect

_OFFLINE = {
    "network.dns.disabled": True,
    "network.proxy.type": 0,
    "network.trr.mode": 5,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    "app.update.disabledForTesting": True,
    "app.normandy.enabled": False,
    "datareporting.policy.dataSubmissionEnabled": False,
    "toolkit.telemetry.enabled": False,
    "dom.push.connection.enabled": False,
    "dom.ipc.processPrelaunch.enabled": False,
    "browser.download.alwaysOpenPanel": False,
}
_KEYS = {"Tab": "\ue004", "Enter": "\ue006", "Escape": "\ue00c", "Space": " ", "PageDown": "\ue00f"}


@contextmanager
def running(program, profile):
    preferences = _OFFLINE | {
        "browser.download.folderList": 2,
        "browser.download.dir": str(profile / "downloads"),
    }
    lines = (f'user_pref("{name}", {json.dumps(value)});\n' for name, value in preferences.items())
    (profile / "user.js").write_text("".join(lines))
    command = [program, "--headless", "--profile", profile, "--remote-debugging-port", "0"]
    log = profile / "log"
    with log.open("w") as file, subprocess.Popen(command, stdout=file, stderr=file) as process:
        try:
            wait_until(lambda: re.search(r"ws://.*\n", log.read_text()))
            address = re.search(r"ws://\S+", log.read_text())[0]
            with connect(f"{address}/session", proxy=None, max_size=None) as socket:
                yield Firefox(socket)
        finally:
            process.terminate()


class Firefox:
    def __init__(self, socket):
        self._socket, self._numbers, self.events = socket, count(), []
        self.send("session.new", capabilities={})
        events = ["log.entryAdded", "browsingContext.userPromptOpened"]
        self.send("session.subscribe", events=[*events, "browsingContext.downloadEnd"])

    def send(self, method, **params):
        self._socket.send(
            json.dumps({"id": next(self._numbers), "method": method, "params": params})
        )
        while (message := json.loads(self._socket.recv(60)))["type"] == "event":
            self.events.append(message["params"])
        assert message["type"] == "success", message
        return message["result"]

    @contextmanager
    def pages(self, faults):
        """Yields a maker of pages that share a storage of their own. Their errors join `faults`."""
        user = self.send("browser.createUserContext")
        yield lambda: Page(self, self.send("browsingContext.create", type="window", **user))
        self.send("browser.removeUserContext", **user)
        faults += [e for e in self.events if e.get("level") == "error" or "handler" in e]
        self.events.clear()


class Page:
    def __init__(self, firefox, context):
        self._firefox, self._context = firefox, context["context"]
        self.keyboard = self.mouse = self

    def goto(self, address):
        self._send("browsingContext.navigate", url=address, wait="complete")

    def reload(self):
        self._send("browsingContext.reload", wait="complete")

    def close(self):
        self._send("browsingContext.close")

    def set_viewport_size(self, size):
        self._send("browsingContext.setViewport", viewport=size)

    def screenshot(self, path):
        picture = self._send("browsingContext.captureScreenshot")["data"]
        Path(path).write_bytes(base64.b64decode(picture))

    def evaluate(self, expression):
        found = self._run(f"(async () => JSON.stringify(await ({expression}) ?? null))()")
        return json.loads(found["value"])

    def wait_for_function(self, expression):
        wait_until(lambda: self.evaluate(expression), 30)

    def inner_text(self, selector):
        return self.evaluate(f"{_query(selector)}.innerText")

    def is_visible(self, selector):
        return bool(self.evaluate(f"{_query(selector)}?.checkVisibility()"))

    def click(self, selector):
        self.evaluate(f"{_query(selector)}.scrollIntoView({{block: 'nearest'}})")
        origin = {"type": "element", "element": self._run(_query(selector))}
        move = {"type": "pointerMove", "x": 0, "y": 0, "origin": origin}
        self._act(
            "pointer", [move, *({"type": t, "button": 0} for t in ("pointerDown", "pointerUp"))]
        )

    def fill(self, selector, value):
        self.evaluate(f"{_query(selector)}.value = {json.dumps(value)}")
        for kind in ("input", "change"):
            self.evaluate(
                f"{_query(selector)}.dispatchEvent(new Event('{kind}', {{bubbles: true}}))"
            )

    select_option = fill

    def set_input_files(self, selector, path):
        files = [str(Path(path).resolve())]
        self._send("input.setFiles", element=self._run(_query(selector)), files=files)

    def type(self, text):
        self._act("key", [{"type": t, "value": key} for key in text for t in ("keyDown", "keyUp")])

    def press(self, key):
        self.type(_KEYS.get(key, key))

    def wheel(self, right, down):
        self._act("wheel", [{"type": "scroll", "x": 99, "y": 400, "deltaX": right, "deltaY": down}])

    def download(self, selector):
        events, seen = self._firefox.events, len(self._firefox.events)
        self.click(selector)
        wait_until(
            lambda: self.evaluate("true") and any("filepath" in e for e in events[seen:]), 30
        )
        file = next(Path(event["filepath"]) for event in events[seen:] if "filepath" in event)
        return file.replace(file.name)

    def _send(self, method, **params):
        return self._firefox.send(method, context=self._context, **params)

    def _act(self, device, actions):
        self._send(
            "input.performActions", actions=[{"type": device, "id": device, "actions": actions}]
        )

    def _run(self, expression):
        where = {"target": {"context": self._context}, "awaitPromise": True}
        done = self._firefox.send("script.evaluate", expression=expression, **where)
        assert done["type"] == "success", done["exceptionDetails"]["text"]
        return done["result"]


def _query(selector):
    return f"document.querySelector({json.dumps(selector)})"
