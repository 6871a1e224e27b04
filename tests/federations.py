"""Three real servers in one federation, with a relay before the last that records its traffic."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
import numpy as np
import pandas as pd

from linserve.federation import members, protocol
from linserve.settings import Settings
from tests.servers import free_port, running

SITES = ["north", "south", "west"]
SCHEMA = {
    "age": "number",
    "dose": "number",
    "ward": ["a", "b", "c", "d"],
    "relapse": ["no", "yes"],
}


def patients(n_rows, seed, n_classes=2):
    """The sites differ in age. Some cells are blank."""
    rng = np.random.default_rng(seed)
    age, dose = rng.normal(50 + 5 * seed, 10, n_rows), rng.gamma(2, 100, n_rows)
    ward = rng.choice(["a", "b", "c", None], n_rows)
    risk = (age - 55) / 10 - dose / 300 + (ward == "b") + rng.logistic(size=n_rows)
    classes, edges = ["no", "yes", "twice", "often"][:n_classes], [0, 1.5, 2.5][: n_classes - 1]
    return pd.DataFrame(
        {
            "age": age,
            "dose": np.where(rng.random(n_rows) < 0.15, np.nan, dose),
            "ward": ward,
            "relapse": np.array(classes)[np.digitize(risk, edges)],
        }
    )


class Federation:
    """Each site has its own file and its own tables, which a test may change at any time."""

    def __init__(self, folder):
        self.folder, self.servers = folder, {}
        self.ports = {name: free_port() for name in SITES}
        self.urls = {name: f"http://127.0.0.1:{port}" for name, port in self.ports.items()}
        self.identities = {n: members.identity(Settings(data_dir=folder / n)) for n in SITES}
        self.keys = {name: protocol.public_key(own) for name, own in self.identities.items()}
        self.recorded, self.change_answer = [], None

    def reset(self):
        self.recorded.clear()
        self.change_answer = None
        self.put([patients(200, seed) for seed in range(3)])
        for name in SITES:
            self.configure(name)

    def put(self, tables):
        self.tables = tables
        for name, table in zip(SITES, tables, strict=True):
            table.to_csv(self.folder / name / "patients.csv", index=False)

    def configure(self, site, keys=None, urls=None, timeout=120, **terms):
        lines = [f"timeout = {timeout}"]
        for name, key in (self.keys | (keys or {})).items():
            url = (self.urls | (urls or {})).get(name, "https://other.example")
            lines += [f"[sites.{name}]", f'url = "{url}"', f'public_key = "{key}"']
        usual = {"source": "patients.csv", "columns": list(SCHEMA), "sites": SITES}
        share = usual | {"coordinators": ["north"]} | terms
        lines += ["[shares.patients]", *(f"{k} = {json.dumps(v)}" for k, v in share.items())]
        (self.folder / f"{site}.toml").write_text("\n".join(lines))

    def run(self, name, *arguments):
        return running(
            self.folder / name,
            *arguments,
            port=self.ports[name],
            LINSERVE_FEDERATION=str(self.folder / f"{name}.toml"),
            LINSERVE_SOURCE_ROOT=str(self.folder / name),
            LINSERVE_TRAINERS="1",
        )

    def send(self, site, content, sender="north"):
        message = protocol.signed(self.identities[sender], f"request to {site}", content)
        return self.servers[site].client.post("/federation", content=message)


@contextmanager
def federation_in(folder, **arguments):
    federation = Federation(folder)
    with ExitStack() as stack, ThreadPoolExecutor() as threads:
        federation.urls["west"] = stack.enter_context(_relay(federation, federation.urls["west"]))
        federation.reset()
        starts = [federation.run(name, *arguments.get(name, ())) for name in SITES]
        federation.servers = dict(zip(SITES, threads.map(stack.enter_context, starts), strict=True))
        yield federation
        events = [event for own in federation.servers.values() for event in own.events()]
    assert [event for event in events if "exception" in event] == []


@contextmanager
def _relay(federation, url):
    client = httpx.Client(timeout=120, trust_env=False, headers={"connection": "close"})

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            request = self.rfile.read(int(self.headers["content-length"]))
            try:
                answer = client.post(url + self.path, content=request)
                federation.recorded.append((request, answer.content))
                body = (federation.change_answer or bytes)(answer.content)
                self.send_response(answer.status_code)
                self.end_headers()
                self.wfile.write(body)
            except (httpx.TransportError, OSError):
                self.close_connection = True

        def log_message(self, *_):
            pass

    with client, ThreadingHTTPServer(("127.0.0.1", 0), Handler) as relay:
        threading.Thread(target=relay.serve_forever, args=[0.05], daemon=True).start()
        yield f"http://127.0.0.1:{relay.server_port}"
        relay.shutdown()
