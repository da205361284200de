"""A model that only tinyproxy can reach, with a private authority and a gateway's header. It is scripted."""

import json
import secrets
import sys

from hack.dev import nodes, tools
from hack.dev.shell import run
from tests.cluster.harness import reward_if, shell_agent, unique
from tests.real.parts import serving
from tests.support.certificates import issue
from tests.support.host import free_port

SERVER = """
import json, ssl, sys
from http.server import BaseHTTPRequestHandler, HTTPServer

class Model(BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        print(json.dumps(dict(self.headers)), flush=True)
        message = {"role": "assistant", "content": "You sent " + self.headers["X-Gateway"]}
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps({"choices": [{"message": message, "finish_reason": "stop"}]}).encode())

server, context = HTTPServer(("127.0.0.1", int(sys.argv[2])), Model), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
context.load_cert_chain(sys.argv[1] + "/server.pem", sys.argv[1] + "/server.key")
server.socket = context.wrap_socket(server.socket, server_side=True)
print("ready", flush=True)
server.serve_forever()
"""
ASK = (
    """curl -sS "$OPENAI_BASE_URL/chat/completions" -d '{"messages": [{"role": "user", "content": "Hi"}]}'"""
)


def test_a_call_reaches_a_model_behind_a_proxy_and_a_private_authority(cluster, tested, tmp_path):
    tinyproxy = tools.debian_unpacked("bookworm", "tinyproxy-bin") / "usr/bin/tinyproxy"
    tested("tinyproxy", run(tinyproxy, "-v"))
    name, values = unique("access"), {each: secrets.token_hex(12) for each in ("key", "gateway", "password")}
    model_port, proxy_port = free_port("127.0.0.1"), free_port("127.0.0.1")
    proxy_url = nodes.Native().reach(f"http://127.0.0.1:{proxy_port}")
    issue(tmp_path)
    (tmp_path / "conf").write_text(
        f"Listen 127.0.0.1\nPort {proxy_port}\nConnectPort {model_port}\nBasicAuth me {values['password']}\n"
    )
    logins = {"login": f"me:{values['password']}\n", "wrong": "me:guess"}
    cluster.apply({"kind": "Secret", "metadata": {"name": name}, "stringData": values | logins})
    # As large as a bundle that also has the public authorities, which no variable could hold.
    bundle = "# padding\n" * 20_000 + (tmp_path / "ca.pem").read_text()
    cluster.apply({"kind": "ConfigMap", "metadata": {"name": name}, "data": {"ca.crt": bundle}})

    def rollout(login):
        model = {
            "name": "m",
            "baseURL": f"https://127.0.0.1:{model_port}/v1",
            "apiKeySecretRef": {"name": name, "key": "key"},
            "apiKeyHeader": "api-key",
            "headers": [{"name": "X-Gateway", "secretKeyRef": {"name": name, "key": "gateway"}}],
            "proxy": {
                "url": proxy_url,
                "authSecretRef": {"name": name, "key": login},
            },
            "ca": {"configMapKeyRef": {"name": name, "key": "ca.crt"}},
        }
        agent = shell_agent(f"{ASK} > reply", model=model)
        return cluster.run(agent, reward_if("grep -F 'You sent [redacted]' reply"), name=login)

    model_log, proxy_log = tmp_path / "model.log", tmp_path / "proxy.log"
    model = [sys.executable, "-c", SERVER, tmp_path, str(model_port)]
    proxy = ["stdbuf", "-oL", tinyproxy, "-d", "-c", tmp_path / "conf"]
    with (
        serving(model, lambda: "ready" in model_log.read_text(), model_log),
        serving(proxy, lambda: "Accepting" in proxy_log.read_text(), proxy_log),
    ):
        right, wrong = rollout("login"), rollout("wrong")
        assert right.wait("Completed")["score"] == 1, right.describe()
        assert "model.proxy answered" in wrong.wait("ModelRejected")["message"]

    [sent] = [json.loads(line) for line in model_log.read_text().splitlines() if line.startswith("{")]
    assert (sent["api-key"], sent["X-Gateway"]) == (values["key"], values["gateway"])
    assert not {"Authorization", "Proxy-Authorization"} & sent.keys()
